/* A stand-in for libnvidia-ml.so.1 that reads the folder named by SIM_GPU_STATE.
 *
 *   driver            DRIVER_VERSION CUDA_VERSION FOREIGN_PIDS RELEASE_SECONDS
 *   devices           per line: PARENT TOTAL RESERVED MAJOR MINOR CONTEXT UUID NAME
 *                     (cards first, with parent -1; then MIG instances)
 *   ledger/DEV.PID    START_TICKS BYTES (a co-tenant has start 0 and never dies)
 *   health.DEV        VOLATILE AGGREGATE REMAP_PENDING REMAP_FAILED STATUS RECOVERY_ACTION
 *                     (read at every call; a status other than 0 is the card's answer to all)
 *   xids              per line: DEV NUMBER, where DEV is a card or a MIG instance
 *                     (an event set sees the lines added after its creation)
 *   status            what nvmlInit answers
 *   wedged            while it exists, nvmlInit and calls on a device do not return
 *   no_peer_access    while it exists, no two cards have peer-to-peer access
 *   links             per line: DEV DEV LEVEL, for each pair that is closer than across sockets
 *                     (one of NVML's topology levels, or 0 for NVLink)
 *
 * A ledger entry's mtime is when its owner was last known alive.
 * simengine/ledger.py applies the same rules for the engine.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    OK = 0, UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9, TIMEOUT = 10, FUNCTION_NOT_FOUND = 13,
};
enum { MAX_DEVICES = 128, MAX_PROCESSES = 64, MAX_MIG = 7, FOREIGN_PID_OFFSET = 5000000 };

typedef unsigned long long u64;
typedef struct { int parent, major, minor; u64 total, reserved; char uuid[96], name[96]; } Device;
typedef struct { u64 total, free, used; } Memory;
typedef struct { unsigned version; u64 total, reserved, free, used; } MemoryV2;
typedef struct { unsigned pid; u64 used; unsigned gpu_instance, compute_instance; } Process;
typedef struct {
    char legacy_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char id[32];
} Pci;
typedef struct { u64 ecc[2]; unsigned pending, failed; int status; unsigned action; } Health;
typedef struct { unsigned id, scope; long long time, latency; int type, status; u64 value; } Field;
typedef struct { long offset; char watched[MAX_DEVICES]; } EventSet;
typedef struct { Device *device; u64 type, data; unsigned gpu_instance, compute_instance; } Event;
enum { RECOVERY_ACTION_FIELD = 230 };
enum { XID_EVENT = 8, UNCORRECTED = 1, P2P_CHIPSET_NOT_SUPPORTED = 1, ACROSS_SOCKETS = 50 };
enum { P2P_NVLINK = 2, P2P_NOT_SUPPORTED = 5, NVLINK = 0 };

static Device devices[MAX_DEVICES];
static int device_count, users, cuda_version, foreign_pids;
static double release_s;
static char state[2048], driver_version[64];

#define NEED_INIT() if (!users) return UNINITIALIZED
#define NEED_DEVICE(d) \
    NEED_INIT(); \
    if ((d) < devices || (d) >= devices + device_count) return INVALID_ARGUMENT; \
    wait_while_wedged(); \
    if (health_of(d).status) return health_of(d).status

static FILE *open_state(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", state, name);
    return fopen(path, "r");
}

static int exists(const char *name) {
    FILE *file = open_state(name);
    if (file) fclose(file);
    return file != NULL;
}

static void wait_while_wedged(void) {
    while (exists("wedged")) usleep(10000);
}

static Health health_of(const Device *device) {
    Health health = {0};
    char name[32];
    snprintf(name, sizeof name, "health.%d",
             device->parent < 0 ? (int)(device - devices) : device->parent);
    FILE *file = open_state(name);
    if (!file) return health;
    if (fscanf(file, "%llu %llu %u %u %d %u", health.ecc, health.ecc + 1, &health.pending,
               &health.failed, &health.status, &health.action) != 6) health = (Health){0};
    fclose(file);
    return health;
}

static int copy_text(char *out, unsigned size, const char *text) {
    if (strlen(text) >= size) return INSUFFICIENT_SIZE;
    strcpy(out, text);
    return OK;
}

static int is_alive(int pid, u64 start) {
    char path[64], line[1024], status = 'X';
    u64 actual = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    char *rest = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    if (!rest) return 0;
    sscanf(rest + 2, "%c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s "
           "%*s %llu", &status, &actual);
    return status != 'Z' && status != 'X' && actual == start;
}

static double age_of(FILE *file) {
    struct stat info;
    struct timespec now;
    fstat(fileno(file), &info);
    clock_gettime(CLOCK_REALTIME, &now);
    return (now.tv_sec - info.st_mtim.tv_sec) + (now.tv_nsec - info.st_mtim.tv_nsec) / 1e9;
}

/* Returns the bytes held on a device and lists their living owners. */
static u64 read_ledger(const Device *device, Process *owners, unsigned *count) {
    char path[4096];
    u64 held = 0;
    *count = 0;
    snprintf(path, sizeof path, "%s/ledger", state);
    DIR *folder = opendir(path);
    if (!folder) return 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        int index, pid;
        u64 start, bytes;
        char name[512];
        if (sscanf(entry->d_name, "%d.%d", &index, &pid) != 2 || index >= device_count) continue;
        if (devices + index != device && devices[index].parent != device - devices) continue;
        snprintf(name, sizeof name, "ledger/%s", entry->d_name);
        FILE *file = open_state(name);
        if (!file) continue;
        if (fscanf(file, "%llu %llu", &start, &bytes) == 2) {
            int alive = start == 0 || is_alive(pid, start);
            if (alive) futimens(fileno(file), NULL);
            if (alive || age_of(file) < release_s) held += bytes;
            if (alive && *count < MAX_PROCESSES)
                owners[(*count)++] = (Process){pid + foreign_pids * FOREIGN_PID_OFFSET, bytes, -1, -1};
        }
        fclose(file);
    }
    closedir(folder);
    return held;
}

static Device *child_of(int parent, unsigned index) {
    for (int i = 0; i < device_count; i++)
        if (devices[i].parent == parent && index-- == 0) return devices + i;
    return NULL;
}

static Device *card_of(Device *device) {
    return device->parent < 0 ? device : devices + device->parent;
}

int nvmlInitWithFlags(unsigned flags) {
    (void)flags;
    const char *folder = getenv("SIM_GPU_STATE");
    if (!folder) return DRIVER_NOT_LOADED;
    snprintf(state, sizeof state, "%s", folder);
    wait_while_wedged();
    FILE *file = open_state("status");
    if (file) {
        int status = OK, fields = fscanf(file, "%d", &status);
        fclose(file);
        if (fields == 1 && status != OK) return status;
    }
    if (!(file = open_state("driver"))) return DRIVER_NOT_LOADED;
    int fields = fscanf(file, "%63s %d %d %lf", driver_version, &cuda_version, &foreign_pids,
                        &release_s);
    fclose(file);
    if (fields != 4 || !(file = open_state("devices"))) return DRIVER_NOT_LOADED;
    int count = 0;
    for (Device *d = devices; count < MAX_DEVICES; d++, count++)
        if (fscanf(file, "%d %llu %llu %d %d %*s %95s %95[^\n]", &d->parent, &d->total,
                   &d->reserved, &d->major, &d->minor, d->uuid, d->name) != 7) break;
    fclose(file);
    device_count = count;
    if (!count) return DRIVER_NOT_LOADED;
    users++;
    return OK;
}

int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }

int nvmlShutdown(void) {
    NEED_INIT();
    users--;
    return OK;
}

const char *nvmlErrorString(int code) {
    switch (code) {
    case OK: return "Success";
    case UNINITIALIZED: return "Uninitialized";
    case INVALID_ARGUMENT: return "Invalid Argument";
    case NOT_SUPPORTED: return "Not Supported";
    case NOT_FOUND: return "Not Found";
    case INSUFFICIENT_SIZE: return "Insufficient Size";
    case DRIVER_NOT_LOADED: return "Driver Not Loaded";
    default: return "Unknown Error";
    }
}

int nvmlSystemGetDriverVersion(char *out, unsigned size) {
    NEED_INIT();
    return copy_text(out, size, driver_version);
}

int nvmlSystemGetCudaDriverVersion(int *out) {
    NEED_INIT();
    *out = cuda_version;
    return OK;
}

int nvmlSystemGetCudaDriverVersion_v2(int *out) { return nvmlSystemGetCudaDriverVersion(out); }

int nvmlDeviceGetCount_v2(unsigned *out) {
    NEED_INIT();
    for (*out = 0; child_of(-1, *out);) ++*out;
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **out) {
    NEED_INIT();
    return (*out = child_of(-1, index)) ? health_of(*out).status : INVALID_ARGUMENT;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Device **out) {
    NEED_INIT();
    for (int i = 0; i < device_count; i++)
        if (!strcmp(devices[i].uuid, uuid)) {
            *out = devices + i;
            return OK;
        }
    return NOT_FOUND;
}

int nvmlDeviceGetIndex(Device *device, unsigned *out) {
    NEED_DEVICE(device);
    *out = card_of(device) - devices;
    return OK;
}

int nvmlDeviceGetName(Device *device, char *out, unsigned size) {
    NEED_DEVICE(device);
    return copy_text(out, size, device->name);
}

int nvmlDeviceGetUUID(Device *device, char *out, unsigned size) {
    NEED_DEVICE(device);
    return copy_text(out, size, device->uuid);
}

int nvmlDeviceGetPciInfo_v3(Device *device, Pci *out) {
    NEED_DEVICE(device);
    unsigned char bus = 0x10 + (card_of(device) - devices);
    *out = (Pci){.bus = bus, .device_id = 0x10DE};
    snprintf(out->legacy_id, sizeof out->legacy_id, "0000:%02X:00.0", bus);
    snprintf(out->id, sizeof out->id, "00000000:%02X:00.0", bus);
    return OK;
}

int nvmlDeviceGetCudaComputeCapability(Device *device, int *major, int *minor) {
    NEED_DEVICE(device);
    if (device->parent >= 0) return INVALID_ARGUMENT;
    *major = device->major;
    *minor = device->minor;
    return OK;
}

static int is_integrated(const Device *device) {
    const char *name = device->name;
    return strstr(name, "GB10") || strstr(name, "Thor") || strstr(name, "nvgpu");
}

static int read_memory(Device *device, MemoryV2 *out) {
    NEED_DEVICE(device);
    if (is_integrated(device)) return NOT_SUPPORTED;
    Process owners[MAX_PROCESSES];
    unsigned count;
    u64 usable = device->total - device->reserved, held = read_ledger(device, owners, &count);
    out->total = device->total;
    out->reserved = device->reserved;
    out->used = held < usable ? held : usable;
    out->free = usable - out->used;
    return OK;
}

int nvmlDeviceGetMemoryInfo_v2(Device *device, MemoryV2 *out) {
    return atoi(driver_version) < 510 ? FUNCTION_NOT_FOUND : read_memory(device, out);
}

int nvmlDeviceGetMemoryInfo(Device *device, Memory *out) {
    MemoryV2 memory;
    int status = read_memory(device, &memory);
    if (status == OK) *out = (Memory){memory.total, memory.free, memory.used + memory.reserved};
    return status;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device *device, unsigned *count, Process *out) {
    NEED_DEVICE(device);
    Process owners[MAX_PROCESSES];
    unsigned room = *count;
    read_ledger(device, owners, count);
    if (*count > room) return INSUFFICIENT_SIZE;
    if (*count) memcpy(out, owners, *count * sizeof *owners);
    return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v2(Device *device, unsigned *count, Process *out) {
    return nvmlDeviceGetComputeRunningProcesses_v3(device, count, out);
}

static int supports_mig(Device *device) {
    return device->parent < 0 && device->minor == 0 && device->major >= 8;
}

int nvmlDeviceGetMigMode(Device *device, unsigned *current, unsigned *pending) {
    NEED_DEVICE(device);
    if (!supports_mig(device)) return NOT_SUPPORTED;
    *current = *pending = child_of(device - devices, 0) != NULL;
    return OK;
}

int nvmlDeviceGetMaxMigDeviceCount(Device *device, unsigned *out) {
    NEED_DEVICE(device);
    *out = supports_mig(device) ? MAX_MIG : 0;
    return OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device *device, unsigned index, Device **out) {
    NEED_DEVICE(device);
    return (*out = child_of(device - devices, index)) ? OK : NOT_FOUND;
}

int nvmlDeviceIsMigDeviceHandle(Device *device, unsigned *out) {
    NEED_DEVICE(device);
    *out = device->parent >= 0;
    return OK;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Device *device, Device **out) {
    NEED_DEVICE(device);
    *out = card_of(device);
    return device->parent >= 0 ? OK : INVALID_ARGUMENT;
}

/* A card's GPU instances have the ids 1, 2 and so on, and one compute instance each. */
int nvmlDeviceGetGpuInstanceId(Device *device, unsigned *out) {
    NEED_DEVICE(device);
    if (device->parent < 0) return NOT_SUPPORTED;
    for (*out = 1; child_of(device->parent, *out - 1) != device;) ++*out;
    return OK;
}

int nvmlDeviceGetComputeInstanceId(Device *device, unsigned *out) {
    NEED_DEVICE(device);
    *out = 0;
    return device->parent < 0 ? NOT_SUPPORTED : OK;
}

static int has_ecc(Device *device) {
    return !strstr(device->name, "GeForce") && !is_integrated(device);
}

int nvmlDeviceGetTotalEccErrors(Device *device, unsigned type, unsigned counter, u64 *out) {
    NEED_DEVICE(device);
    if (!has_ecc(device)) return NOT_SUPPORTED;
    if (counter > 1) return INVALID_ARGUMENT;
    *out = type == UNCORRECTED ? health_of(device).ecc[counter] : 0;
    return OK;
}

int nvmlDeviceGetRemappedRows(Device *device, unsigned *corrected, unsigned *uncorrected,
                              unsigned *pending, unsigned *failed) {
    NEED_DEVICE(device);
    if (!has_ecc(device) || device->major < 8) return NOT_SUPPORTED;
    Health health = health_of(device);
    *corrected = 0;
    *uncorrected = health.ecc[1];
    *pending = health.pending;
    *failed = health.failed;
    return OK;
}

int nvmlDeviceGetRetiredPagesPendingStatus(Device *device, unsigned *out) {
    NEED_DEVICE(device);
    if (!has_ecc(device) || device->major >= 8) return NOT_SUPPORTED;
    *out = health_of(device).pending;
    return OK;
}

int nvmlDeviceGetFieldValues(Device *device, int count, Field *fields) {
    NEED_DEVICE(device);
    for (Field *field = fields; field < fields + count; field++) {
        int known = field->id == RECOVERY_ACTION_FIELD && atoi(driver_version) >= 570;
        field->status = known ? OK : NOT_SUPPORTED;
        field->value = health_of(device).action;
    }
    return OK;
}

int nvmlEventSetCreate(EventSet **out) {
    NEED_INIT();
    *out = calloc(1, sizeof **out);
    FILE *file = open_state("xids");
    if (!file) return OK;
    fseek(file, 0, SEEK_END);
    (*out)->offset = ftell(file);
    fclose(file);
    return OK;
}

int nvmlDeviceRegisterEvents(Device *device, u64 types, EventSet *set) {
    NEED_DEVICE(device);
    if (device->parent >= 0) return NOT_SUPPORTED;
    if (types & XID_EVENT) set->watched[device - devices] = 1;
    return OK;
}

int nvmlEventSetWait_v2(EventSet *set, Event *out, unsigned timeout_ms) {
    NEED_INIT();
    int found = 0;
    unsigned index;
    u64 number;
    FILE *file = open_state("xids");
    if (file) {
        fseek(file, set->offset, SEEK_SET);
        while (!found && fscanf(file, "%u %llu", &index, &number) == 2) {
            set->offset = ftell(file);
            found = index < (unsigned)device_count && set->watched[card_of(devices + index) - devices];
        }
        fclose(file);
    }
    if (!found) {
        usleep(timeout_ms * 1000);
        return TIMEOUT;
    }
    *out = (Event){card_of(devices + index), XID_EVENT, number, -1, -1};
    if (devices[index].parent >= 0) nvmlDeviceGetGpuInstanceId(devices + index, &out->gpu_instance);
    return OK;
}

int nvmlEventSetFree(EventSet *set) {
    NEED_INIT();
    free(set);
    return OK;
}

static unsigned level_between(Device *one, Device *other) {
    unsigned found = ACROSS_SOCKETS, level;
    FILE *file = open_state("links");
    if (!file) return found;
    for (int a, b; fscanf(file, "%d %d %u", &a, &b, &level) == 3;)
        if ((devices + a == one && devices + b == other) || (devices + b == one && devices + a == other))
            found = level;
    fclose(file);
    return found;
}

int nvmlDeviceGetP2PStatus(Device *one, Device *other, unsigned kind, unsigned *out) {
    NEED_DEVICE(one);
    NEED_DEVICE(other);
    *out = exists("no_peer_access") ? P2P_CHIPSET_NOT_SUPPORTED : OK;
    if (kind == P2P_NVLINK && level_between(one, other) != NVLINK) *out = P2P_NOT_SUPPORTED;
    return OK;
}

int nvmlDeviceGetTopologyCommonAncestor(Device *one, Device *other, unsigned *out) {
    NEED_DEVICE(one);
    NEED_DEVICE(other);
    *out = level_between(one, other);
    if (*out == NVLINK) *out = ACROSS_SOCKETS; /* NVML tells only of the PCIe path here */
    return OK;
}
