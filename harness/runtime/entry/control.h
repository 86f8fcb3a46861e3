/* What a test may ask of the harness. Look these up with dlsym(RTLD_DEFAULT, ...): they exist only under `rankle run`.
 */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Names the calling thread in reports. */
void rankle_name_actor(const char* name);

/* A scheduling point with a name. */
void rankle_point(const char* name);

/* From now on, an actor that reaches the point `then` waits until one has passed the point `first`. */
void rankle_order(const char* first, const char* then);

/* Ends the schedule as if this process had exited with `status`, without running destructors or exit handlers. */
void rankle_end_schedule(int status);

#ifdef __cplusplus
}
#endif
