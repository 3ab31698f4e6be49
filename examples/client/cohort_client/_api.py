# Generated from examples/server/api/api.yaml by examples/client/generate.py. Do not edit.
# ruff: noqa
# fmt: off
from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._runtime import CohortError, Connection, Handle, NoLength


SliceList = TypedDict('SliceList', {
    '_slice_type_': "Literal['list']",
    'values': 'Sequence[int]',
}, total=True)
SliceRange = TypedDict('SliceRange', {
    '_slice_type_': "Literal['range']",
    'start': 'int',
    'step': 'int',
    'stop': 'int',
}, total=False)
DatasetMeta = TypedDict('DatasetMeta', {
    'data': 'Sequence[Mapping[str, Any]] | Mapping[str, Any]',
    'data_slice': 'Sequence[int] | SliceList | SliceRange',
    'dataset_id': 'str',
    'split': 'str',
    'subset_name': 'str',
}, total=False)
ColumnsProcessorArgs = TypedDict('ColumnsProcessorArgs', {
    'answer': 'str',
    'choices': 'str',
    'context': 'str',
    'first_choice': "Literal['0', '1', '-']",
    'history': 'str',
    'ignore': 'Sequence[str]',
    'messages': 'str',
    'prompt': 'str',
    'response': 'str',
    'system': 'str',
    'text': 'str',
    'tokens': 'str',
    'tools': 'str',
}, total=False)
GSM8KProcessorArgs = TypedDict('GSM8KProcessorArgs', {
    'add_assistant': 'bool',
    'system': 'str',
}, total=False)
SelfCognitionProcessorArgs = TypedDict('SelfCognitionProcessorArgs', {
    'model_author': 'str',
    'model_name': 'str',
}, total=False)
GetStateResult = TypedDict('GetStateResult', {
    'consumed_train_samples': 'int',
}, total=True)
CreateSessionResult = TypedDict('CreateSessionResult', {
    'session_id': 'str',
    'timeout_seconds': 'float',
}, total=True)
DeleteCheckpointResult = TypedDict('DeleteCheckpointResult', {
    'message': 'str',
    'success': 'bool',
}, total=True)
TrainingRun = TypedDict('TrainingRun', {
    'base_model': 'str',
    'is_lora': 'bool',
    'last_request_time': 'str',
    'lora_rank': 'int',
    'model_owner': 'str',
    'training_run_id': 'str',
}, total=True)
Checkpoint = TypedDict('Checkpoint', {
    'base_model': 'str',
    'checkpoint_id': 'str',
    'checkpoint_type': "Literal['training', 'sampler']",
    'is_lora': 'bool',
    'lora_rank': 'int',
    'public': 'bool',
    'size_bytes': 'int',
    'time': 'str',
    'twinkle_path': 'str',
}, total=True)
ListTrainingRunsResultCursor = TypedDict('ListTrainingRunsResultCursor', {
    'limit': 'int',
    'offset': 'int',
    'total_count': 'int',
}, total=True)
ListTrainingRunsResult = TypedDict('ListTrainingRunsResult', {
    'cursor': 'ListTrainingRunsResultCursor',
    'training_runs': 'list[TrainingRun]',
}, total=True)
ModelsResult = TypedDict('ModelsResult', {
    'model_name': 'str',
}, total=True)
LoraConfig = TypedDict('LoraConfig', {
    'lora_alpha': 'float',
    'r': 'int',
    'revision': 'str',
    'target_modules': "Literal['all-linear'] | Sequence[str]",
    'use_rslora': 'bool',
}, total=False)
CalculateMetricResult = TypedDict('CalculateMetricResult', {
    'grad_norm': 'str',
    'iters': 'int',
    'learning rate': 'str',
    'loss': 'str',
}, total=False)
Outputs = TypedDict('Outputs', {
    'logps': 'list[list[float]]',
    'loss': 'float',
}, total=False)
Progress = TypedDict('Progress', {
    'consumed_train_samples': 'int',
    'cur_step': 'int',
    'gradient_accumulation_steps': 'int',
}, total=True)
SamplingParams = TypedDict('SamplingParams', {
    'logprobs': 'int',
    'max_tokens': 'int',
    'num_samples': 'int',
    'prompt_logprobs': 'int',
    'repetition_penalty': 'float',
    'seed': 'int',
    'stop': 'str | Sequence[str] | Sequence[int]',
    'temperature': 'float',
    'top_k': 'int',
    'top_p': 'float',
}, total=False)
SampledSequence = TypedDict('SampledSequence', {
    'decoded': 'str',
    'logprobs': 'list[list[list[float]]]',
    'new_input_feature': 'dict[str, Any]',
    'stop_reason': "Literal['stop', 'length']",
    'tokens': 'list[int]',
}, total=True)
Sample = TypedDict('Sample', {
    'prompt_logprobs': 'list[float | None]',
    'prompt_token_ids': 'list[int]',
    'sequences': 'list[SampledSequence]',
    'topk_prompt_logprobs': 'list[list[list[float]] | None]',
}, total=False)


class _Calls(Handle):
    def close(self) -> None:
        """Frees the object."""
        if self._closed:
            return
        self._closed = True
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='close')


class _DatasetCalls(Handle):
    def add_dataset(self, dataset_meta: DatasetMeta) -> None:
        """Adds rows, which stay apart until mix_dataset."""
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='add_dataset')

    def mix_dataset(self, *, interleave: bool | None = None) -> None:
        """Takes a row of each part in turn until one ends, or else joins them.

        Defaults: interleave=True.
        """
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='mix_dataset')

    def map(
        self,
        preprocess_func: Literal['AlpacaProcessor', 'ColumnsProcessor', 'CompetitionMathProcessor', 'GSM8KProcessor', 'SelfCognitionProcessor'],
        *,
        dataset_meta: DatasetMeta | None = None,
        init_args: ColumnsProcessorArgs | GSM8KProcessorArgs | SelfCognitionProcessorArgs | None = None,
    ) -> None:
        """Gives each row its `messages`."""
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='map')

    def set_template(
        self,
        model_id: str,
        *,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        default_system: str | None = None,
        enable_thinking: bool | None = None,
        max_length: int | None = None,
        template_func: Literal['Template'] | None = None,
        truncation_strategy: Literal['raise', 'left', 'right', 'split', 'delete'] | None = None,
    ) -> None:
        """Chooses the served model whose chat template encodes the rows.

        Defaults: max_length=8192, truncation_strategy='raise'.
        """
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='set_template')

    def encode(self, *, add_generation_prompt: bool | None = None) -> None:
        """Gives each row its `input_ids` and `labels`.

        Defaults: add_generation_prompt=False.
        """
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='encode')

    def check(self) -> None:
        """Drops the rows that cannot be encoded."""
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='check')


class _PackingCalls(Handle):
    def pack_dataset(self) -> None:
        """Joins encoded rows up to the template's `max_length`."""
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='pack_dataset')


class _IndexedOrLoaderCalls(Handle):
    def __len__(self) -> int:
        """How many rows or batches there are."""
        try:
            return self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='__len__')['result']
        except CohortError as error:
            if error.status == 400:
                raise NoLength(str(error), 400) from error
            raise


class _IndexedCalls(Handle):
    def __getitem__(self, idx: int | None = None) -> dict[str, Any]:
        """One row. A negative index counts from the end."""
        return self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='__getitem__')['result']


class _IterableCalls(Handle):
    def __iter__(self) -> Iterator[Any]:
        """Starts a pass."""
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='__iter__')
        return iter(self.__next__, None)

    def __next__(self) -> Any:
        """The next row or batch."""
        try:
            return self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='__next__')['result']
        except CohortError as error:
            if error.status == 410:
                raise StopIteration from error
            raise


class _LoaderCalls(Handle):
    def set_processor(
        self,
        processor_cls: Literal['InputProcessor'],
        *,
        padding_free: bool | None = None,
    ) -> None:
        """Has each batch joined, as an InputProcessor does.

        Defaults: padding_free=False.
        """
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='set_processor')

    def get_state(self) -> GetStateResult:
        """The place in the data, counted over epochs."""
        return self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='get_state')['result']

    def resume_from_checkpoint(self, consumed_train_samples: int) -> None:
        """Has the next pass go on from a place."""
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='resume_from_checkpoint')

    def skip_consumed_samples(self, consumed_train_samples: int) -> None:
        """The same as resume_from_checkpoint."""
        self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='skip_consumed_samples')


class _ProcessorCalls(Handle):
    def __call__(self, inputs: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> dict[str, Any]:
        """Joins the rows."""
        return self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='__call__')['result']


class _RewardCalls(Handle):
    def score(
        self,
        rows: Sequence[Mapping[str, Any]],
        *,
        responses: Sequence[str] | None = None,
    ) -> list[float]:
        """A reward for each row's response, which by default is its last message."""
        return self._send('POST', '/api/v1/processor/twinkle/call', locals(), ('result',), function='score')['result']


class Client(Connection):
    """A session with a server."""

    def _create_session(self, *, metadata: Mapping[str, Any] | None = None) -> CreateSessionResult:
        """Opens a session, which owns adapters and remote objects."""
        return self._send('POST', '/api/v1/twinkle/create_session', locals(), ('session_id', 'timeout_seconds'))

    def _finish_session(self, session_id: str) -> None:
        """Frees all that a session owns. Checkpoints stay."""
        self._send('POST', '/api/v1/twinkle/finish_session', locals(), ('status',))

    def _heartbeat(self, session_id: str) -> None:
        """Keeps a session alive, with all that it owns."""
        self._send('POST', '/api/v1/twinkle/session_heartbeat', locals(), ('status',))

    def delete_checkpoint(self, run_id: str, checkpoint_id: str) -> DeleteCheckpointResult:
        """Deletes a checkpoint."""
        return self._send('DELETE', '/api/v1/twinkle/training_runs/{run_id}/checkpoints/{checkpoint_id}', locals(), ('success', 'message'))

    def get_training_run(self, run_id: str) -> TrainingRun:
        """One training run."""
        return self._send('GET', '/api/v1/twinkle/training_runs/{run_id}', locals(), ('training_run_id', 'base_model', 'model_owner', 'is_lora', 'lora_rank', 'last_request_time'))

    def get_weights_info(self, twinkle_path: str) -> TrainingRun:
        """The run that a checkpoint is of."""
        return self._send('POST', '/api/v1/twinkle/weights_info', locals(), ('training_run_id', 'base_model', 'model_owner', 'is_lora', 'lora_rank', 'last_request_time'))

    def list_checkpoints(self, run_id: str) -> list[Checkpoint]:
        """A run's checkpoints, the oldest first."""
        return self._send('GET', '/api/v1/twinkle/training_runs/{run_id}/checkpoints', locals(), ('checkpoints',))['checkpoints']

    def list_training_runs(
        self,
        *,
        limit: int | None = None,
        offset: int | None = None,
    ) -> ListTrainingRunsResult:
        """The key's training runs, the newest first.

        Defaults: limit=20, offset=0.
        """
        return self._send('GET', '/api/v1/twinkle/training_runs', locals(), ('training_runs', 'cursor'))

    def models(self) -> list[ModelsResult]:
        """The names of the served models."""
        return self._send('GET', '/api/v1/twinkle/get_server_capabilities', locals(), ('supported_models',))['supported_models']


class Model(Handle):
    """A new LoRA adapter to train.

    Defaults: gradient_accumulation_steps=1, seed=0.
    """

    def __init__(
        self,
        client: Client,
        model: str,
        adapter_name: str,
        config: LoraConfig,
        *,
        gradient_accumulation_steps: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._connection = client
        self._send('POST', '/api/v1/model/{model}/twinkle/add_adapter_to_model', locals(), ('status', 'adapter_name'))
        self._ids = {'model': model, 'adapter_name': adapter_name}

    def backward(self, *, gradient_accumulation_steps: int | None = None) -> None:
        """Adds the gradient of the last loss."""
        self._send('POST', '/api/v1/model/{model}/twinkle/backward', locals(), ('status',))

    def calculate_loss(
        self,
        *,
        advantages: Sequence[float] | Sequence[Sequence[float]] | None = None,
        old_logps: Sequence[Sequence[float]] | None = None,
        ref_logps: Sequence[Sequence[float]] | None = None,
    ) -> float:
        """The loss of the rows that were scored last."""
        return self._send('POST', '/api/v1/model/{model}/twinkle/calculate_loss', locals(), ('result',))['result']

    def calculate_metric(self, *, is_training: bool | None = None) -> CalculateMetricResult:
        """The mean loss since the last call, and the state of training.

        Defaults: is_training=True.
        """
        return self._send('POST', '/api/v1/model/{model}/twinkle/calculate_metric', locals(), ('result',))['result']

    def clip_grad_and_step(
        self,
        *,
        gradient_accumulation_steps: int | None = None,
        max_grad_norm: float | None = None,
    ) -> None:
        """Does clip_grad_norm, step, zero_grad and lr_step.

        Defaults: max_grad_norm=1.0.
        """
        self._send('POST', '/api/v1/model/{model}/twinkle/clip_grad_and_step', locals(), ('status',))

    def clip_grad_norm(
        self,
        *,
        gradient_accumulation_steps: int | None = None,
        max_grad_norm: float | None = None,
    ) -> str:
        """Averages the gradient and clips it. Gives its norm, or "None" if no update is due.

        Defaults: max_grad_norm=1.0.
        """
        return self._send('POST', '/api/v1/model/{model}/twinkle/clip_grad_norm', locals(), ('result',))['result']

    def close(self) -> None:
        """Frees the adapter. Its checkpoints stay."""
        if self._closed:
            return
        self._closed = True
        self._send('POST', '/api/v1/model/{model}/twinkle/remove_adapter', locals(), ('status',))

    def forward(
        self,
        inputs: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        temperature: float | None = None,
    ) -> Outputs:
        """Scores rows, and keeps them for calculate_loss and backward.

        Defaults: temperature=1.0.
        """
        return self._send('POST', '/api/v1/model/{model}/twinkle/forward', locals(), ('result',))['result']

    def forward_backward(
        self,
        inputs: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        advantages: Sequence[float] | Sequence[Sequence[float]] | None = None,
        gradient_accumulation_steps: int | None = None,
        old_logps: Sequence[Sequence[float]] | None = None,
        ref_logps: Sequence[Sequence[float]] | None = None,
        temperature: float | None = None,
    ) -> Outputs:
        """Does forward, calculate_loss and backward in one pass.

        Defaults: temperature=1.0.
        """
        return self._send('POST', '/api/v1/model/{model}/twinkle/forward_backward', locals(), ('result',))['result']

    def forward_only(
        self,
        inputs: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        disable_lora: bool | None = None,
        temperature: float | None = None,
    ) -> Outputs:
        """Scores rows for evaluation, or with `disable_lora` under the base model.

        Defaults: disable_lora=False, temperature=1.0.
        """
        return self._send('POST', '/api/v1/model/{model}/twinkle/forward_only', locals(), ('result',))['result']

    def get_train_configs(self) -> str:
        """The adapter's settings, as text."""
        return self._send('POST', '/api/v1/model/{model}/twinkle/get_train_configs', locals(), ('result',))['result']

    def load(self, name: str, *, load_optimizer: bool | None = None) -> None:
        """Loads a checkpoint, by its path or by its name in this adapter's run.

        Defaults: load_optimizer=False.
        """
        self._send('POST', '/api/v1/model/{model}/twinkle/load', locals(), ('status',))

    def lr_step(self, *, gradient_accumulation_steps: int | None = None) -> None:
        """Advances the schedule, if an update is due."""
        self._send('POST', '/api/v1/model/{model}/twinkle/lr_step', locals(), ('status',))

    def resume_from_checkpoint(
        self,
        name: str,
        *,
        resume_only_model: bool | None = None,
    ) -> Progress:
        """Loads a checkpoint with its optimiser and counters, and says how far it had come.

        Defaults: resume_only_model=False.
        """
        return self._send('POST', '/api/v1/model/{model}/twinkle/resume_from_checkpoint', locals(), ('result',))['result']

    def save(
        self,
        *,
        consumed_train_samples: int | None = None,
        is_sampler: bool | None = None,
        name: str | None = None,
        save_optimizer: bool | None = None,
    ) -> str:
        """Saves a checkpoint, and gives its path. One with `is_sampler` replaces the run's
        last such.

        Defaults: consumed_train_samples=0, is_sampler=False, save_optimizer=False.
        """
        return self._send('POST', '/api/v1/model/{model}/twinkle/save', locals(), ('twinkle_path',))['twinkle_path']

    def set_loss(
        self,
        loss_cls: Literal['BNPOLoss', 'CISPOLoss', 'CrossEntropyLoss', 'DRGRPOLoss', 'GRPOLoss', 'GSPOLoss', 'PPOLoss', 'SAPOLoss'],
        *,
        beta: float | None = None,
        epsilon: float | None = None,
        epsilon_high: float | None = None,
        loss_agg_mode: Literal['token-mean', 'seq-mean-token-mean'] | None = None,
        max_completion_length: int | None = None,
        reduction: Literal['mean', 'sum'] | None = None,
        tau_neg: float | None = None,
        tau_pos: float | None = None,
    ) -> None:
        """Chooses the loss. Until then it is summed cross-entropy.

        Defaults: beta=0.0, epsilon=0.2, loss_agg_mode='token-mean',
        max_completion_length=1024, reduction='mean', tau_neg=1.0, tau_pos=1.0.
        """
        self._send('POST', '/api/v1/model/{model}/twinkle/set_loss', locals(), ('status',))

    def set_lr_scheduler(
        self,
        scheduler_cls: Literal['CosineWarmupScheduler', 'LinearLR', 'LinearWarmupScheduler'],
        *,
        end_factor: float | None = None,
        num_training_steps: int | None = None,
        num_warmup_steps: int | None = None,
        start_factor: float | None = None,
        total_iters: int | None = None,
    ) -> None:
        """Chooses a schedule for the learning rate. It counts the adapter's calls of
        lr_step.

        Defaults: end_factor=1.0, start_factor=0.3333333333333333, total_iters=5.
        """
        self._send('POST', '/api/v1/model/{model}/twinkle/set_lr_scheduler', locals(), ('status',))

    def set_optimizer(
        self,
        optimizer_cls: Literal['Adam', 'AdamW'],
        *,
        betas: Sequence[float] | None = None,
        eps: float | None = None,
        lr: float | None = None,
        weight_decay: float | None = None,
    ) -> None:
        """Chooses the optimiser. A later call changes its options, and keeps its moments.

        Defaults: betas=[0.9, 0.999], eps=1e-08, lr=1e-05, weight_decay=0.01.
        """
        self._send('POST', '/api/v1/model/{model}/twinkle/set_optimizer', locals(), ('status',))

    def set_processor(
        self,
        processor_cls: Literal['InputProcessor'],
        *,
        padding_free: bool | None = None,
    ) -> None:
        """Accepts an InputProcessor. Batches are never padded here, so its options change no
        result.

        Defaults: padding_free=False.
        """
        self._send('POST', '/api/v1/model/{model}/twinkle/set_processor', locals(), ('status',))

    def set_template(
        self,
        template_cls: Literal['Template'],
        *,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        default_system: str | None = None,
        enable_thinking: bool | None = None,
        max_length: int | None = None,
        model_id: str | None = None,
        truncation_strategy: Literal['raise', 'left', 'right', 'split', 'delete'] | None = None,
    ) -> None:
        """How rows without `input_ids` are encoded.

        Defaults: max_length=8192, truncation_strategy='raise'.
        """
        self._send('POST', '/api/v1/model/{model}/twinkle/set_template', locals(), ('status',))

    def step(self, *, gradient_accumulation_steps: int | None = None) -> None:
        """Updates the adapter, if an update is due, and clears the gradient."""
        self._send('POST', '/api/v1/model/{model}/twinkle/step', locals(), ('status',))

    def zero_grad(self, *, gradient_accumulation_steps: int | None = None) -> None:
        """Clears the gradient, if an update is due."""
        self._send('POST', '/api/v1/model/{model}/twinkle/zero_grad', locals(), ('status',))


class Dataset(_Calls, _DatasetCalls, _IndexedOrLoaderCalls, _IndexedCalls):
    """Rows in memory, changed at each call."""

    def __init__(self, client: Client, dataset_meta: DatasetMeta) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='Dataset', processor_type='dataset')
        self._ids = {'processor_id': reply['processor_id']}


class LazyDataset(_Calls, _DatasetCalls, _IndexedOrLoaderCalls, _IndexedCalls):
    """Rows that are changed when they are read."""

    def __init__(self, client: Client, dataset_meta: DatasetMeta) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='LazyDataset', processor_type='dataset')
        self._ids = {'processor_id': reply['processor_id']}


class IterableDataset(_Calls, _DatasetCalls, _IterableCalls):
    """Rows that are read from their file at each pass."""

    def __init__(self, client: Client, dataset_meta: DatasetMeta) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='IterableDataset', processor_type='dataset')
        self._ids = {'processor_id': reply['processor_id']}


class PackingDataset(_Calls, _DatasetCalls, _PackingCalls, _IndexedOrLoaderCalls, _IndexedCalls):
    """A Dataset that packs encoded rows."""

    def __init__(self, client: Client, dataset_meta: DatasetMeta) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='PackingDataset', processor_type='dataset')
        self._ids = {'processor_id': reply['processor_id']}


class IterablePackingDataset(_Calls, _DatasetCalls, _PackingCalls, _IterableCalls):
    """An IterableDataset that encodes and packs its rows, a window at a time.

    Defaults: cyclic=False, packing_interval=128.
    """

    def __init__(
        self,
        client: Client,
        dataset_meta: DatasetMeta,
        *,
        cyclic: bool | None = None,
        packing_interval: int | None = None,
    ) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='IterablePackingDataset', processor_type='dataset')
        self._ids = {'processor_id': reply['processor_id']}


class DataLoader(_Calls, _IndexedOrLoaderCalls, _IterableCalls, _LoaderCalls):
    """Deals a dataset out in batches, one epoch at each pass.

    Defaults: drop_last=False, seed=0, shuffle=False.
    """

    def __init__(
        self,
        client: Client,
        dataset: Handle,
        batch_size: int,
        *,
        drop_last: bool | None = None,
        seed: int | None = None,
        shuffle: bool | None = None,
    ) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='DataLoader', processor_type='dataloader')
        self._ids = {'processor_id': reply['processor_id']}


class InputProcessor(_Calls, _ProcessorCalls):
    """Joins encoded rows into one batch, padded or end to end.

    Defaults: padding_free=False.
    """

    def __init__(self, client: Client, *, padding_free: bool | None = None) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='InputProcessor', processor_type='processor')
        self._ids = {'processor_id': reply['processor_id']}


class MathReward(_Calls, _RewardCalls):
    """1 if the reply's final answer equals the row's.

    Defaults: field='answer'.
    """

    def __init__(self, client: Client, *, field: str | None = None) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='MathReward', processor_type='reward')
        self._ids = {'processor_id': reply['processor_id']}


class ExactMatchReward(_Calls, _RewardCalls):
    """1 if the whole reply is the row's answer.

    Defaults: field='answer', ignore_case=False.
    """

    def __init__(
        self,
        client: Client,
        *,
        field: str | None = None,
        ignore_case: bool | None = None,
    ) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='ExactMatchReward', processor_type='reward')
        self._ids = {'processor_id': reply['processor_id']}


class FormatReward(_Calls, _RewardCalls):
    """1 if the reply is these tags in turn, each around some text.

    Defaults: tags=['think', 'answer'].
    """

    def __init__(self, client: Client, *, tags: Sequence[str] | None = None) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='FormatReward', processor_type='reward')
        self._ids = {'processor_id': reply['processor_id']}


class LengthReward(_Calls, _RewardCalls):
    """1 for a reply of `min` to `max` characters, falling to 0 over `fade` more.

    Defaults: fade=0, max=200, min=0.
    """

    def __init__(
        self,
        client: Client,
        *,
        fade: int | None = None,
        max: int | None = None,
        min: int | None = None,
    ) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='LengthReward', processor_type='reward')
        self._ids = {'processor_id': reply['processor_id']}


class RepetitionReward(_Calls, _RewardCalls):
    """Minus the share of the reply's runs of words that came before.

    Defaults: words=3.
    """

    def __init__(self, client: Client, *, words: int | None = None) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='RepetitionReward', processor_type='reward')
        self._ids = {'processor_id': reply['processor_id']}


class CountdownReward(_Calls, _RewardCalls):
    """1 if the reply's expression reaches the row's `target` with its `nums`.

    Defaults: partial=0.0.
    """

    def __init__(self, client: Client, *, partial: float | None = None) -> None:
        self._connection = client
        reply = self._send('POST', '/api/v1/processor/twinkle/create', locals(), ('processor_id',), class_type='CountdownReward', processor_type='reward')
        self._ids = {'processor_id': reply['processor_id']}


class Sampler(Handle):
    """Samples from a model and its adapters. A session has one sampler for each model."""

    def __init__(self, client: Client, model: str) -> None:
        self._connection = client
        self._send('POST', '/api/v1/sampler/{model}/twinkle/create', locals(), ('status',))
        self._ids = {'model': model}

    def close(self) -> None:
        """Forgets the sampler's template and adapters."""
        if self._closed:
            return
        self._closed = True
        self._send('POST', '/api/v1/sampler/{model}/twinkle/remove', locals(), ('status',))

    def sample(
        self,
        inputs: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        adapter_name: str | None = None,
        adapter_uri: str | None = None,
        num_samples: int | None = None,
        sampling_params: SamplingParams | None = None,
    ) -> list[Sample]:
        """Samples from a checkpoint (`adapter_uri`), else a live adapter (`adapter_name`),
        else the base model. Either may name a served adapter.

        Defaults: num_samples=1.
        """
        return self._send('POST', '/api/v1/sampler/{model}/twinkle/sample', locals(), ('samples',))['samples']

    def set_template(
        self,
        template_cls: Literal['Template'],
        *,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        default_system: str | None = None,
        enable_thinking: bool | None = None,
        max_length: int | None = None,
        model_id: str | None = None,
        truncation_strategy: Literal['raise', 'left', 'right', 'split', 'delete'] | None = None,
    ) -> None:
        """How prompts without `input_ids` are encoded.

        Defaults: max_length=8192, truncation_strategy='raise'.
        """
        self._send('POST', '/api/v1/sampler/{model}/twinkle/set_template', locals(), ('status',))
