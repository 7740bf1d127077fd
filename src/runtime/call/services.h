/* The host's side of op.h. */
#ifndef SERVICES_H
#define SERVICES_H

#include "check/frame.h"

extern const o3l_host host_services;

#endif
