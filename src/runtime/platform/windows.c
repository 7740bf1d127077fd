#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <process.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>
/* After windows.h, which it needs. */
#include <tlhelp32.h>

#include "platform/platform.h"

enum { BILLION = 1000000000, MILLION = 1000000, STACK_BYTES = 8 << 20, LONGEST_PATH = 32768 };

static SRWLOCK lock = SRWLOCK_INIT;
static CONDITION_VARIABLE conditions[CONDITION_COUNT];

void platform_lock(void)
{
    AcquireSRWLockExclusive(&lock);
}

void platform_unlock(void)
{
    ReleaseSRWLockExclusive(&lock);
}

void platform_wait(enum condition condition)
{
    SleepConditionVariableSRW(&conditions[condition], &lock, INFINITE, 0);
}

void platform_wait_for(enum condition condition, int64_t nanoseconds)
{
    SleepConditionVariableSRW(&conditions[condition], &lock, (DWORD)(nanoseconds / MILLION), 0);
}

void platform_wake_one(enum condition condition)
{
    WakeConditionVariable(&conditions[condition]);
}

void platform_wake_all(enum condition condition)
{
    WakeAllConditionVariable(&conditions[condition]);
}

/* The affinity mask if someone has narrowed it, else 0. A mask covers one group of up to 64
 * processors, so a full one does not mean that the other groups are forbidden. */
static DWORD_PTR narrowed_mask(void)
{
    DWORD_PTR allowed = 0, present = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
    return allowed == present ? 0 : allowed;
}

/* Before Windows 11, a thread stays in the group of the one that made it. So new threads fill that
 * group, where their maker has the first place, and then each of the others. */
static void choose_group(HANDLE thread)
{
    static atomic_uint started;
    WORD groups = GetActiveProcessorGroupCount();
    GROUP_AFFINITY own;
    if (groups < 2 || narrowed_mask() || !GetThreadGroupAffinity(GetCurrentThread(), &own))
        return;
    DWORD place = ++started % GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    for (WORD step = 0; step < groups; step++) {
        WORD group = (WORD)((own.Group + step) % groups);
        DWORD count = GetActiveProcessorCount(group);
        if (place < count) {
            GROUP_AFFINITY chosen = {.Mask = ~(KAFFINITY)0 >> (64 - count), .Group = group};
            SetThreadGroupAffinity(thread, &chosen, NULL);
            return;
        }
        place -= count;
    }
}

static unsigned __stdcall run_thread(void *function)
{
    ((void (*)(void))function)();
    return 0;
}

bool platform_start_thread(void (*function)(void))
{
    uintptr_t thread = _beginthreadex(NULL, STACK_BYTES, run_thread, (void *)function,
                                      STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!thread)
        return false;
    choose_group((HANDLE)thread);
    CloseHandle((HANDLE)thread);
    return true;
}

void platform_yield(void)
{
    SwitchToThread();
}

/* Windows has no main thread, but it lists those of a process oldest first. 0 on failure. */
static DWORD find_first_thread(void)
{
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    if (snapshot == INVALID_HANDLE_VALUE)
        return 0;
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    bool found = Thread32First(snapshot, &entry);
    while (found && entry.th32OwnerProcessID != GetCurrentProcessId())
        found = Thread32Next(snapshot, &entry);
    CloseHandle(snapshot);
    return found ? entry.th32ThreadID : 0;
}

bool platform_on_main_thread(void)
{
    static _Atomic DWORD first;
    if (!first)
        first = find_first_thread();
    return !first || first == GetCurrentThreadId();
}

void platform_after_fork(void (*reset)(void))
{
    (void)reset;
}

int64_t platform_nanoseconds(void)
{
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return ticks.QuadPart / per_second.QuadPart * BILLION +
           ticks.QuadPart % per_second.QuadPart * BILLION / per_second.QuadPart;
}

/* Windows counts a thread's time in steps of 16 ms, so the wall clock says more. */
int64_t platform_thread_nanoseconds(void)
{
    return platform_nanoseconds();
}

int platform_cpu_count(void)
{
    DWORD_PTR mask = narrowed_mask();
    return mask ? __builtin_popcountll(mask) : (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

/* The commit limit: memory and page file, within the limit of a job object. */
int64_t platform_memory_bytes(void)
{
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? (int64_t)status.ullTotalPageFile : INT64_MAX;
}

void *platform_allocate(size_t bytes)
{
    return _aligned_malloc(bytes ? bytes : 1, 64);
}

void *platform_shrink(void *memory, size_t bytes)
{
    return _aligned_realloc(memory, bytes ? bytes : 1, 64);
}

void platform_free(void *memory)
{
    _aligned_free(memory);
}

static const char *explain_load_error(DWORD code)
{
    static _Thread_local char text[40];
    if (code == ERROR_MOD_NOT_FOUND)
        return "a DLL that it needs was not found";
    if (code == ERROR_BAD_EXE_FORMAT || code == ERROR_INVALID_IMAGE_HASH)
        return "not a whole DLL for this system";
    (void)snprintf(text, sizeof text, "Windows error %lu", code);
    return text;
}

static void *load(const wchar_t *full_path, const char **problem)
{
    DWORD attributes = GetFileAttributesW(full_path), previous_mode;
    if (attributes == INVALID_FILE_ATTRIBUTES || attributes & FILE_ATTRIBUTE_DIRECTORY) {
        *problem = attributes == INVALID_FILE_ATTRIBUTES ? "no such file" : "not a file";
        return NULL;
    }
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &previous_mode); /* No message box. */
    HMODULE library = LoadLibraryExW(
        full_path, NULL, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (!library)
        *problem = explain_load_error(GetLastError());
    SetThreadErrorMode(previous_mode, NULL);
    return library;
}

void *platform_open_library(const char *path, const char **problem)
{
    struct {
        wchar_t given[LONGEST_PATH], full[LONGEST_PATH];
    } *paths = malloc(sizeof *paths);
    *problem = paths ? "no such file" : "out of memory";
    /* A full path keeps the loader from searching the system's folders for a bare name. */
    DWORD length = paths && MultiByteToWideChar(CP_UTF8, 0, path, -1, paths->given, LONGEST_PATH)
                       ? GetFullPathNameW(paths->given, LONGEST_PATH, paths->full, NULL)
                       : 0;
    void *library = length > 0 && length < LONGEST_PATH ? load(paths->full, problem) : NULL;
    free(paths);
    return library;
}

void *platform_find_symbol(void *library, const char *name)
{
    return (void *)GetProcAddress(library, name);
}

bool platform_own_path(char *path, size_t bytes)
{
    HMODULE library;
    wchar_t *wide = malloc(LONGEST_PATH * sizeof *wide);
    bool found = wide &&
                 GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                                        GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                                    (const wchar_t *)&lock, &library) &&
                 GetModuleFileNameW(library, wide, LONGEST_PATH) &&
                 WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, (int)bytes, NULL, NULL);
    free(wide);
    return found;
}

#endif
