/* A co-simulation unit of FMI 2 or 3 (-DFMI=3). A tank's level follows a pump, unless its valve is shut.
   It asks to end above the level `brim`, and fails above `burst`. test_fmu.py adds the other functions. */
#include <math.h>
#include <stdlib.h>

enum { LEVEL, TARGET, PUMP, BRIM, BURST, TIME, OPEN, COUNT };
enum { OK, DISCARD = 2, ERROR };

static double *create(void) {
    double *unit = calloc(COUNT, sizeof *unit);
    unit[BRIM] = unit[BURST] = 9;
    unit[OPEN] = 1;
    return unit;
}

static int advance(double *unit, double time, double step) {
    if (fabs(time - unit[TIME]) > 1e-9) return ERROR;
    unit[TIME] += step;
    unit[LEVEL] += unit[OPEN] * (1 - exp(-step)) * (unit[PUMP] - unit[LEVEL]);
    return unit[LEVEL] > unit[BURST] ? ERROR : OK;
}

#define UNIT ((double *)unit)
#define COPY(assignment) { for (size_t i = 0; i < count; i++) assignment; return OK; }
#define GET COPY(values[i] = UNIT[names[i]])
#define SET COPY(UNIT[names[i]] = values[i])

#if FMI == 2
#include "fmi2Functions.h"
#define OF(type) (fmi2Component unit, const fmi2ValueReference names[], size_t count, type values[])

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String id, fmi2String folder,
                              const fmi2CallbackFunctions *calls, fmi2Boolean visible, fmi2Boolean logs) {
    return create();
}
void fmi2FreeInstance(fmi2Component unit) { free(unit); }
fmi2Status fmi2GetReal OF(fmi2Real) GET
fmi2Status fmi2SetReal OF(const fmi2Real) SET
fmi2Status fmi2GetBoolean OF(fmi2Boolean) GET
fmi2Status fmi2SetBoolean OF(const fmi2Boolean) SET

fmi2Status fmi2DoStep(fmi2Component unit, fmi2Real time, fmi2Real step, fmi2Boolean is_final) {
    if (advance(unit, time, step) == ERROR) return ERROR;
    return UNIT[LEVEL] > UNIT[BRIM] ? DISCARD : OK;
}
fmi2Status fmi2GetBooleanStatus(fmi2Component unit, const fmi2StatusKind kind, fmi2Boolean *value) {
    *value = kind == fmi2Terminated && UNIT[LEVEL] > UNIT[BRIM];
    return OK;
}
#else
#include "fmi3Functions.h"
#define OF(type) (fmi3Instance unit, const fmi3ValueReference names[], size_t count, type values[], size_t size)

fmi3Instance fmi3InstantiateCoSimulation(
    fmi3String name, fmi3String id, fmi3String folder, fmi3Boolean visible, fmi3Boolean logs, fmi3Boolean events,
    fmi3Boolean early, const fmi3ValueReference between[], size_t count, fmi3InstanceEnvironment environment,
    fmi3LogMessageCallback log, fmi3IntermediateUpdateCallback update) {
    return create();
}
void fmi3FreeInstance(fmi3Instance unit) { free(unit); }
fmi3Status fmi3GetFloat64 OF(fmi3Float64) GET
fmi3Status fmi3SetFloat64 OF(const fmi3Float64) SET
fmi3Status fmi3GetBoolean OF(fmi3Boolean) GET
fmi3Status fmi3SetBoolean OF(const fmi3Boolean) SET

fmi3Status fmi3DoStep(fmi3Instance unit, fmi3Float64 time, fmi3Float64 step, fmi3Boolean is_final,
                      fmi3Boolean *event, fmi3Boolean *ends, fmi3Boolean *early, fmi3Float64 *reached) {
    int status = advance(unit, time, step);
    *ends = UNIT[LEVEL] > UNIT[BRIM];
    return status;
}
#endif
