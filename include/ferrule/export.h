#pragma once

/* FERRULE_API marks what the shared library exports; everything else in it is hidden. The DLL for
 * Windows exports the C interface alone, by a list. FERRULE_BACKEND_API is for a backend's library.
 */
#if defined(_WIN32)
#define FERRULE_API
#define FERRULE_BACKEND_API __declspec(dllexport)
#else
#define FERRULE_API __attribute__((visibility("default")))
#define FERRULE_BACKEND_API FERRULE_API
#endif
