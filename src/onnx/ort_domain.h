/* The ops of some libraries, as ONNX Runtime's domain "open3dlike". */
#ifndef ORT_DOMAIN_H
#define ORT_DOMAIN_H

#include "ort_values.h"

/* `paths` are `bytes` of texts that each end in a zero, and the first is our own library's. Nothing
 * tells when the last session is done with a domain, so each is made once and kept for good. */
ort_status *find_domain(const ort_api *api, const char *paths, size_t bytes, ort_domain **domain);

#endif
