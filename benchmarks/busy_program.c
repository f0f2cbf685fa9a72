/* A program that computes for 1 ms of processor time a step, for programs.py. Repeating the cue pays. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(void) {
    char line[256];
    double cue = 0, action;
    int seed, steps = 0;

    printf("a3c observations 1\na3c actions continuous 0 1\n");
    while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        if (sscanf(line, "reset %d", &seed) == 1) {
            srand48(seed);
            steps = 0;
            printf("a3c start %g\n", cue = drand48());
        } else if (sscanf(line, "step %lf", &action) == 1) {
            double reward = -(action - cue) * (action - cue), until = cpu_seconds() + 1e-3;
            while (cpu_seconds() < until) {}
            printf("a3c result %g 0 %d %g\n", reward, ++steps == 200, cue = drand48());
        } else {
            break;
        }
    }
    return 0;
}
