/* The function that ONNX Runtime looks for in a library of custom ops. Entries of the session's
 * options say which further op libraries to open, and how many threads to use. */
#include <stdlib.h>

#include "ort_domain.h"
#include "platform/platform.h"

enum { PATH_BYTES = 8192, MOST_LIBRARIES = 64 };

/* Leaves `text`, of PATH_BYTES, empty if there is no such entry. */
static ort_status *read_entry(const ort_api *api, const ort_options *options, const char *key,
                              char *text)
{
    int has_entry = 0;
    size_t bytes = PATH_BYTES;
    *text = 0;
    ort_status *status = api->HasSessionConfigEntry(options, key, &has_entry);
    return status || !has_entry ? status : api->GetSessionConfigEntry(options, key, text, &bytes);
}

static ort_status *set_threads(const ort_api *api, const ort_options *options)
{
    static const char key[] = "open3dlike.num_threads";
    char text[PATH_BYTES], *end = NULL;
    ort_status *status = read_entry(api, options, key, text);
    if (status || !*text)
        return status;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > O3L_MAX_THREADS)
        return refusal(api, key, "must be from 1 to %d, got '%.100s'", O3L_MAX_THREADS, text);
    int set = o3l_set_num_threads((int32_t)count);
    return set == O3L_OK ? NULL : last_failure(api, set);
}

/* Our op library lies beside this one. ONNX Runtime closes what it has opened, which would take the
 * code away from under the pool's threads, so this one also opens itself for good. */
static ort_status *find_own_ops(const ort_api *api, char *path)
{
    static const char name[] = "libopen3dlike_ops" PLATFORM_LIBRARY_SUFFIX;
    const char *problem = "its path is not known";
    if (!platform_own_path(path, PATH_BYTES - sizeof name) ||
        !platform_open_library(path, &problem))
        return refusal(api, "open3dlike", "cannot keep its library loaded: %s", problem);
    memcpy(strrchr(path, PLATFORM_SEPARATOR) + 1, name, sizeof name);
    return NULL;
}

/* As find_domain takes them. There is room for one path more than MOST_LIBRARIES allows. */
static ort_status *list_paths(const ort_api *api, const ort_options *options, char *paths,
                              size_t *bytes)
{
    ort_status *status = find_own_ops(api, paths);
    for (int i = 0; !status && paths[*bytes]; i++) {
        if (i > MOST_LIBRARIES)
            return refusal(api, "open3dlike", "takes at most %d op libraries", MOST_LIBRARIES);
        *bytes += strlen(paths + *bytes) + 1;
        char key[48];
        (void)snprintf(key, sizeof key, "open3dlike.library.%d", i);
        status = read_entry(api, options, key, paths + *bytes);
    }
    return status;
}

O3L_EXPORT ort_status *RegisterCustomOps(ort_options *options, const ort_api_base *base);
O3L_EXPORT ort_status *RegisterCustomOps(ort_options *options, const ort_api_base *base)
{
    const ort_api *api = base->GetApi(ORT_VERSION);
    if (!api)
        return refusal(base->GetApi(1), "open3dlike", "needs ONNX Runtime 1.16 or later");
    char *paths = malloc((size_t)(MOST_LIBRARIES + 2) * PATH_BYTES);
    if (!paths)
        return refusal(api, "open3dlike", "out of memory");
    size_t bytes = 0;
    ort_domain *domain = NULL;
    ort_status *status = list_paths(api, options, paths, &bytes);
    if (!status)
        status = set_threads(api, options);
    if (!status)
        status = find_domain(api, paths, bytes, &domain);
    free(paths);
    return status ? status : api->AddCustomOpDomain(options, domain);
}
