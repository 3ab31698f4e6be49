# Generated from examples/server/api/api.yaml by examples/client/generate.py. Do not edit.
# ruff: noqa
# fmt: off
"""A typed client for the native API of cohort-server."""

from ._api import (
    CalculateMetricResult as CalculateMetricResult,
    Checkpoint as Checkpoint,
    Client as Client,
    ColumnsProcessorArgs as ColumnsProcessorArgs,
    CountdownReward as CountdownReward,
    CreateSessionResult as CreateSessionResult,
    DataLoader as DataLoader,
    Dataset as Dataset,
    DatasetMeta as DatasetMeta,
    DeleteCheckpointResult as DeleteCheckpointResult,
    ExactMatchReward as ExactMatchReward,
    FormatReward as FormatReward,
    GSM8KProcessorArgs as GSM8KProcessorArgs,
    GetStateResult as GetStateResult,
    InputProcessor as InputProcessor,
    IterableDataset as IterableDataset,
    IterablePackingDataset as IterablePackingDataset,
    LazyDataset as LazyDataset,
    LengthReward as LengthReward,
    ListTrainingRunsResult as ListTrainingRunsResult,
    ListTrainingRunsResultCursor as ListTrainingRunsResultCursor,
    LoraConfig as LoraConfig,
    MathReward as MathReward,
    Model as Model,
    ModelsResult as ModelsResult,
    Outputs as Outputs,
    PackingDataset as PackingDataset,
    Progress as Progress,
    RepetitionReward as RepetitionReward,
    Sample as Sample,
    SampledSequence as SampledSequence,
    Sampler as Sampler,
    SamplingParams as SamplingParams,
    SelfCognitionProcessorArgs as SelfCognitionProcessorArgs,
    SliceList as SliceList,
    SliceRange as SliceRange,
    TrainingRun as TrainingRun,
)
from ._runtime import CohortError as CohortError

__version__ = '0.1.0'
