"""Resolves the `auto` settings from the machine and the size of the job."""

import ctypes
import os
import platform
import shutil
import sysconfig
from pathlib import Path

import psutil
import torch
from transformers import PreTrainedConfig

from streasoner.config.policy import PolicySettings
from streasoner.config.training import StageSettings

MIN_COMPLETIONS_TO_COMPILE = 15_000  # in a stage; compiling takes about half a minute and saves a third of a step
MAX_WIDTH_TO_COMPILE = 512  # in wider models the matrix products dominate, and compiling does not change them
MIN_STEPS_FOR_LOADER_WORKERS = 50
MIN_LOADER_WORKERS, MAX_LOADER_WORKERS = 4, 12
QUESTIONS_PER_LOADER_WORKER = 32  # of a batch
MIN_COMPLETIONS_FOR_CPU_PROCESSES = 4_000  # in a stage
MIN_QUESTIONS_PER_CPU_PROCESS = 8  # of a batch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # parameters of glibc's mallopt


def should_use_bf16(settings: StageSettings, device: torch.device) -> bool:
    """Resolve `precision`. `auto` needs native bfloat16, because emulation is several times slower than float32."""
    if settings.precision != "auto":
        return settings.precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def estimate_activation_bytes(config: PreTrainedConfig, token_count: int, bf16: bool, checkpointing: bool) -> int:
    """Estimate the memory that a forward pass over `token_count` tokens keeps for its backward pass."""
    layer_bytes = token_count * (20 * config.hidden_size + 4 * config.intermediate_size) * (2 if bf16 else 4)
    if checkpointing:
        return layer_bytes + config.num_hidden_layers * token_count * config.hidden_size * 4
    return config.num_hidden_layers * layer_bytes


def should_checkpoint_activations(
    settings: StageSettings, config: PreTrainedConfig, max_length: int, device: torch.device
) -> bool:
    """Resolve `activation_checkpointing`. `auto` enables it if activations would take a quarter of the memory."""
    if settings.activation_checkpointing != "auto":
        return settings.activation_checkpointing
    if device.type == "cuda":
        total_bytes = torch.cuda.get_device_properties(device).total_memory
    else:
        total_bytes = psutil.virtual_memory().total
    token_count = max(settings.tokens_per_pass, max_length)
    bf16 = should_use_bf16(settings, device)
    return estimate_activation_bytes(config, token_count, bf16, checkpointing=False) > total_bytes / 4


def should_compile(settings: StageSettings, config: PreTrainedConfig, step_count: int, device: torch.device) -> bool:
    """Resolve `compile`. `auto` compiles a narrow model for a long stage on a Linux CPU that has a C++ toolchain."""
    if settings.compile != "auto":
        return settings.compile
    return (
        device.type == "cpu"
        and config.hidden_size <= MAX_WIDTH_TO_COMPILE
        and _count_completions(settings, step_count) >= MIN_COMPLETIONS_TO_COMPILE
        and platform.system() == "Linux"
        and Path(sysconfig.get_path("include"), "Python.h").exists()
        and shutil.which("g++") is not None
    )


def choose_loader_worker_count(settings: StageSettings, step_count: int, device: torch.device) -> int:
    """Resolve `loader_workers`. `auto` uses workers only beside a GPU; a CPU's cores are better spent training."""
    if platform.system() != "Linux":  # the workers are forked
        return 0
    if settings.loader_workers != "auto":
        return settings.loader_workers
    if device.type != "cuda" or step_count < MIN_STEPS_FOR_LOADER_WORKERS:
        return 0
    core_count = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    worker_count = max(MIN_LOADER_WORKERS, settings.batch_size // QUESTIONS_PER_LOADER_WORKER)
    return max(0, min(worker_count, MAX_LOADER_WORKERS, core_count - 1))


def choose_cpu_process_count(settings: StageSettings, step_count: int, is_small_model: bool) -> int:
    """Resolve `cpu_processes`. `auto` replaces each thread by a process if the batch is large enough for them all.

    Args:
        settings: The stage's settings.
        step_count: The approximate length of the stage.
        is_small_model: Whether the model's operations are too small for threads, and its copies cost little memory.
    """
    if platform.system() != "Linux" or torch.accelerator.is_available() or "WORLD_SIZE" in os.environ:
        return 1
    if settings.cpu_processes != "auto":
        return settings.cpu_processes
    thread_count = torch.get_num_threads()
    is_long_stage = _count_completions(settings, step_count) >= MIN_COMPLETIONS_FOR_CPU_PROCESSES
    if is_small_model and is_long_stage and settings.batch_size >= thread_count * MIN_QUESTIONS_PER_CPU_PROCESS:
        return thread_count
    return 1


def _count_completions(settings: StageSettings, step_count: int) -> int:
    group_size = settings.group_size if isinstance(settings, PolicySettings) else 1
    return step_count * settings.batch_size * group_size


def configure_host_allocator() -> None:
    """Make glibc keep freed memory. Faulting it in again costs a sixth of a small model's step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
