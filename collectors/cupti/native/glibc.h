/* Lets a library that was built on a new system load on glibc 2.28.
 *
 * glibc 2.32 and 2.34 moved these functions into libc under new versions. Asking for no version finds each one
 * in either place, as the library is also linked to libdl.so.2 and libpthread.so.0. Functions that 2.28 lacks,
 * such as stat and the C23 strtol, are not called at all. */
#pragma once

#define ANY_VERSION(name) __asm__(".symver " #name "," #name "@")
ANY_VERSION(dladdr);
ANY_VERSION(dlclose);
ANY_VERSION(dlinfo);
ANY_VERSION(dlopen);
ANY_VERSION(dlsym);
ANY_VERSION(pthread_create);
ANY_VERSION(pthread_detach);
ANY_VERSION(pthread_join);
ANY_VERSION(pthread_key_create);
ANY_VERSION(pthread_mutex_trylock);
ANY_VERSION(pthread_once);
ANY_VERSION(pthread_setspecific);
ANY_VERSION(pthread_sigmask);
