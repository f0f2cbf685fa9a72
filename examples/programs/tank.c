/* A tank whose level must follow a target, for `a3c train --program ./tank`. Build: cc -O2 -o tank tank.c -lm */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    char line[256];
    double level = 0, target = 0, pump;
    int seed, steps = 0;

    printf("a3c observations 2\n");
    printf("a3c actions continuous 0 1\n");
    fflush(stdout);
    while (fgets(line, sizeof line, stdin)) {
        if (sscanf(line, "reset %d", &seed) == 1) {
            srand48(seed);
            level = drand48();
            target = 0.2 + 0.6 * drand48();
            steps = 0;
            printf("a3c start %.9g %.9g\n", level, target);
        } else if (sscanf(line, "step %lf", &pump) == 1) {
            level += 0.3 * (pump - level);
            steps++;
            printf("a3c result %.9g 0 %d %.9g %.9g\n", -fabs(level - target), steps == 20, level, target);
        } else {
            break; /* close */
        }
        fflush(stdout);
    }
    return 0;
}
