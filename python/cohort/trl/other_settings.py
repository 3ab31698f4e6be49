"""TRL's settings that do not act here, with TRL's defaults.

Those in INERT tune TRL's own speed, memory or logs, or act only with one that we refuse. Any value
is accepted. Those in LACKING would change the result, and must keep their defaults.
"""

from typing import Any


def _each(default: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), default)


# These are None by default, and otherwise true or false.
FLAGS = ("tf32", "activation_checkpointing", "gradient_checkpointing", "ddp_find_unused_parameters")

INERT = (
    _each(
        None,
        """tf32 include_for_metrics activation_checkpointing activation_checkpointing_kwargs
        gradient_checkpointing gradient_checkpointing_kwargs torch_compile_backend
        torch_compile_mode liger_kernel_config torch_empty_cache_steps eval_accumulation_steps
        hub_token hub_private_repo hub_model_id hub_revision accelerator_config
        dataloader_prefetch_factor label_names fsdp fsdp_config dataloader_multiprocessing_context
        ddp_find_unused_parameters ddp_bucket_cap_mb ddp_broadcast_buffers ddp_static_graph
        ddp_backend deepspeed parallelism_config trackio_static_space_id""",
    )
    | _each(
        False,
        """bf16_full_eval fp16_full_eval torch_compile use_liger_kernel use_cache
        auto_find_batch_size prediction_loss_only eval_use_gather_object batch_eval_metrics
        save_on_each_node enable_jit_checkpoint hub_always_push full_determinism
        dataloader_persistent_workers do_train do_eval do_predict""",
    )
    | _each(
        True,
        """average_tokens_across_devices log_on_each_node logging_nan_inf_filter
        eval_do_concat_batches dataloader_pin_memory dataloader_in_order skip_memory_metrics
        remove_unused_columns""",
    )
    | {
        "include_num_input_tokens_seen": "no",
        "log_level": "passive",
        "log_level_replica": "warning",
        "hub_strategy": "every_save",
        "dataloader_num_workers": 0,
        "length_column_name": "length",
        "ddp_timeout": 1800,
        "debug": "",
        "local_rank": -1,
        "pad_to_multiple_of": "auto",
    }
)
LACKING = (
    _each(None, "optim_args optim_target_modules neftune_noise_alpha")
    | _each(False, "push_to_hub ignore_data_skip")
    | {"label_smoothing_factor": 0.0}
)

_SYNC = {"ref_model_mixup_alpha": 0.6, "ref_model_sync_steps": 512}
_SUPERVISED = _each(None, "dataset_num_proc pad_token") | _each(
    False, "padding_free activation_offloading"
)

SFT_INERT = INERT | _SUPERVISED
SFT_LACKING = LACKING | {
    "truncation_mode": "keep_start",
    "packing_strategy": "bfd",
}

DPO_INERT = (
    INERT
    | _SUPERVISED
    | _SYNC
    | {
        "precompute_ref_log_probs": False,
        "precompute_ref_batch_size": None,
        "f_alpha_divergence_coef": 0.5,
        "discopop_tau": 0.05,
        "label_smoothing": 0.0,  # TRL's sigmoid loss does not read it
    }
)
DPO_LACKING = (
    LACKING
    | _each(False, "use_weighting sync_ref_model")
    | {"truncation_mode": "keep_start", "ld_alpha": None, "f_divergence_type": "reverse_kl"}
)

# The sampler's log-probs are the trainer's, so there is nothing for vLLM's corrections to correct.
GRPO_INERT = (
    INERT
    | _SYNC
    | _each(
        None,
        """cache_implementation vllm_server_base_url vllm_max_model_length
        vllm_importance_sampling_clip_min vllm_importance_sampling_cap
        transformers_continuous_batching_config""",
    )
    | _each(
        False,
        """remove_unused_columns cast_lm_head_to_fp32 use_vllm vllm_enable_sleep_mode
        use_transformers_continuous_batching use_transformers_paged""",
    )
    | _each(True, "ds3_gather_for_generation vllm_importance_sampling_correction log_multimodal")
    | {
        "vllm_mode": "colocate",
        "vllm_model_impl": "vllm",
        "vllm_server_host": "0.0.0.0",
        "vllm_server_port": 8000,
        "vllm_server_timeout": 240.0,
        "vllm_group_port": 51216,
        "vllm_gpu_memory_utilization": 0.3,
        "vllm_tensor_parallel_size": 1,
        "vllm_importance_sampling_mode": "sequence_mask",
        "vllm_importance_sampling_clip_max": 3.0,
        "vespo_k_pos": 2.0,
        "vespo_lambda_pos": 3.0,
        "vespo_k_neg": 3.0,
        "vespo_lambda_neg": 2.0,
        "entropy_coef_min": 0.0,
        "entropy_coef_max": 1.0,
        "entropy_coef_delta": 0.005,
        "entropy_target": 0.2,
    }
)
GRPO_LACKING = (
    LACKING
    | _each(
        None, "vllm_structured_outputs_regex off_policy_mask_threshold log_completions_hub_repo"
    )
    | _each(False, "sync_ref_model use_adaptive_entropy")
    | _each(1.0, "top_entropy_quantile")
)
