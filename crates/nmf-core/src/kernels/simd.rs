//! One vector interface over both precisions and every instruction set.

use bytemuck::Pod;
use pulp::Simd;

use super::{DOUBLE, SINGLE, Table};

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    Portable,
}

impl Isa {
    #[inline(always)]
    pub(crate) fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = pulp::x86::V4::try_new() {
            return Self::Avx512(simd);
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = pulp::x86::V3::try_new() {
            return Self::Avx2(simd);
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(simd) = pulp::aarch64::Neon::try_new() {
            return Self::Neon(simd);
        }
        Self::Portable
    }

    /// The best of its instructions whose vectors have at most 32 bytes.
    #[inline(always)]
    pub(super) fn narrow(self) -> Self {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => Self::Avx2(*simd),
            other => other,
        }
    }
}

/// The bound makes `work` a closure that is called directly. pulp's own bound would call it through
/// a shim, which may stay out of line and so lose the instruction set.
#[inline(always)]
pub(super) fn run_with<S: Simd, R>(simd: S, work: impl FnOnce() -> R) -> R {
    simd.vectorize(work)
}

/// Compiles `$body` for each instruction set, and runs the copy for `$isa`.
macro_rules! dispatch {
    ($isa:expr, |$simd:ident| $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512($simd) => $crate::kernels::simd::run_with(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2($simd) => $crate::kernels::simd::run_with(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon($simd) => $crate::kernels::simd::run_with(
                $simd,
                #[inline(always)]
                || $body,
            ),
            Isa::Portable => {
                let $simd = pulp::Scalar;
                $body
            }
        }
    };
}
pub(super) use dispatch;

/// Compiles `$body` for each of these values of the constant `$n`, and runs the copy for `$value`.
macro_rules! with_constant {
    ($value:ident in [$($case:literal),+], |$n:ident| $body:expr) => {
        match $value {
            $($case => {
                const $n: usize = $case;
                $body
            })+
            _ => unreachable!("a block has at most the size of the last case"),
        }
    };
}
pub(super) use with_constant;

/// Runs `$body` with each of these values of the constant `$n`.
macro_rules! unrolled {
    ($n:ident in [$($case:literal),+], $body:expr) => {$({
        const $n: usize = $case;
        $body
    })+};
}
pub(super) use unrolled;

/// Asks for the cache line at `values[index]`. An index past the end is harmless.
#[inline(always)]
pub(super) fn prefetch<E>(isa: Isa, values: &[E], index: usize) {
    match isa.narrow() {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(simd) => {
            let address = values.as_ptr().wrapping_add(index).cast();
            simd.sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address);
        }
        _ => _ = (values, index),
    }
}

/// Vector arithmetic in one precision. It is unnameable outside this crate, which seals `Real`.
pub trait Vectorized: Pod {
    type Vector<S: Simd>: Pod;

    fn kernels() -> &'static Table<Self>;
    fn vector_splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn vector_add<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn vector_sub<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn vector_max<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// `a·b + c`.
    fn vector_fma<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn vector_sum<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;
}

macro_rules! vectorized {
    ($type:ty, $table:ident, $vector:ident, $splat:ident, $add:ident, $sub:ident, $max:ident, $fma:ident, $sum:ident) => {
        impl Vectorized for $type {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn kernels() -> &'static Table<Self> {
                &$table
            }
            #[inline(always)]
            fn vector_splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }
            #[inline(always)]
            fn vector_add<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }
            #[inline(always)]
            fn vector_sub<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$sub(a, b)
            }
            #[inline(always)]
            fn vector_max<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$max(a, b)
            }
            #[inline(always)]
            fn vector_fma<S: Simd>(
                simd: S,
                a: S::$vector,
                b: S::$vector,
                c: S::$vector,
            ) -> S::$vector {
                simd.$fma(a, b, c)
            }
            #[inline(always)]
            fn vector_sum<S: Simd>(simd: S, a: S::$vector) -> Self {
                simd.$sum(a)
            }
        }
    };
}
vectorized! { f32, SINGLE, f32s, splat_f32s, add_f32s, sub_f32s, max_f32s, mul_add_e_f32s, reduce_sum_f32s }
vectorized! { f64, DOUBLE, f64s, splat_f64s, add_f64s, sub_f64s, max_f64s, mul_add_e_f64s, reduce_sum_f64s }

/// The number of values in a vector.
#[inline(always)]
pub(super) const fn width<T: Vectorized, S: Simd>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

/// The `N` vectors that start at `values[start]`.
#[inline(always)]
pub(super) fn load<T: Vectorized, S: Simd, const N: usize>(
    values: &[T],
    start: usize,
) -> [T::Vector<S>; N] {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[start..][..N * width::<T, S>()]))
}

/// Writes `N` vectors from `values[start]` on.
#[inline(always)]
pub(super) fn store<T: Vectorized, S: Simd, const N: usize>(
    values: &mut [T],
    start: usize,
    vectors: &[T::Vector<S>; N],
) {
    values[start..][..N * width::<T, S>()].copy_from_slice(bytemuck::cast_slice(vectors));
}
