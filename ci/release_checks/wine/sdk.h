/* Declarations that are in Microsoft's headers but missing from Wine's. */
#include <complex.h>

struct timespec { long long tv_sec; long tv_nsec; };
#define TIME_UTC 1
int _timespec64_get(struct timespec *, int);
#define timespec_get _timespec64_get

double fma(double, double, double);
long long _abs64(long long);

/* NumPy's and Cython's headers reference these functions, but proxim does not call them. */
typedef struct { long double parts[2]; } _Lcomplex;
double creal(_Dcomplex), cimag(_Dcomplex);
float crealf(_Fcomplex), cimagf(_Fcomplex);
long double creall(_Lcomplex), cimagl(_Lcomplex);
long double atan2l(long double, long double), powl(long double, long double);
long double cosl(long double), expl(long double), fabsl(long double);
long double logl(long double), sinl(long double), sqrtl(long double);
