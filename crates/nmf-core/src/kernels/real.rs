//! The two working precisions.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Vectorized;

/// `f32` or `f64`.
///
/// The methods here inline to branch-free code, so a plain loop over them becomes vector
/// instructions inside [`vectorize`](crate::backend::vectorize).
pub trait Real:
    nalgebra::RealField + Element + Default + std::iter::Sum + Serialize + DeserializeOwned + Vectorized
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The gap between one and the next number.
    const EPSILON: Self;
    /// A floor for values at unit scale, whose square and inverse square leave room for a product.
    const TINY: Self;

    /// The natural logarithm of a positive normal number, to a few units in the last place.
    fn fast_ln(self) -> Self;

    /// The exponential, to a few units in the last place. It saturates short of overflow.
    fn fast_exp(self) -> Self;

    /// The larger of the two, and `floor` for NaN.
    #[inline(always)]
    fn clamp_min(self, floor: Self) -> Self {
        if self > floor { self } else { floor }
    }

    /// The smaller of the two, and `ceiling` for NaN.
    #[inline(always)]
    fn clamp_max(self, ceiling: Self) -> Self {
        if self < ceiling { self } else { ceiling }
    }

    /// Whether this is NaN.
    #[inline(always)]
    fn is_nan(self) -> bool {
        self.to_f64().is_nan()
    }
}

/// A type that data may be stored in: any primitive float or integer of up to 64 bits.
pub trait Element: bytemuck::Pod + nalgebra::Scalar + Send + Sync {
    /// Converts `value` as an `as` cast does.
    fn from_f64_lossy(value: f64) -> Self;

    /// The nearest `f64`.
    fn to_f64(self) -> f64;

    /// The nearest number in a working precision.
    #[inline(always)]
    fn to_real<T: Real>(self) -> T {
        T::from_f64_lossy(self.to_f64())
    }
}

macro_rules! element {
    ($($type:ty),*) => {$(
        impl Element for $type {
            #[inline(always)]
            fn from_f64_lossy(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}
element!(f32, f64, u8, i8, u16, i16, u32, i32, u64, i64);

macro_rules! real {
    ($type:ident, $bits:ty, tiny: $tiny:expr, ln_terms: $ln_terms:expr, exp_terms: $exp_terms:expr) => {
        impl Real for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const EPSILON: Self = $type::EPSILON;
            const TINY: Self = $tiny;

            #[inline(always)]
            fn fast_ln(self) -> Self {
                use std::$type::consts::{FRAC_1_SQRT_2, LN_2};
                const MANTISSA_BITS: u32 = $type::MANTISSA_DIGITS - 1;
                const MANTISSA_SCALE: $type = (1u64 << MANTISSA_BITS) as $type;
                // self = 2^exponent · m with m in [√½, √2), and ln m = 2·atanh((m − 1)/(m + 1)).
                let bits =
                    self.to_bits().wrapping_add(Self::ONE.to_bits() - FRAC_1_SQRT_2.to_bits());
                let biased = Self::from_bits((bits >> MANTISSA_BITS) | MANTISSA_SCALE.to_bits())
                    - MANTISSA_SCALE;
                let exponent = biased - ($type::MAX_EXP - 1) as $type;
                let fraction = bits & ((1 << MANTISSA_BITS) - 1);
                let m = Self::from_bits(fraction.wrapping_add(FRAC_1_SQRT_2.to_bits()));
                let s = (m - 1.0) / (m + 1.0);
                // The even and the odd terms form two chains, since latency bounds a loop of these.
                let (square, get_coefficient) = (s * s, |term: i32| 2.0 / (2 * term + 1) as $type);
                let [mut even, mut odd] =
                    [get_coefficient($ln_terms - 2), get_coefficient($ln_terms - 1)];
                for pair in (0..$ln_terms / 2 - 1).rev() {
                    even = even * (square * square) + get_coefficient(2 * pair);
                    odd = odd * (square * square) + get_coefficient(2 * pair + 1);
                }
                (exponent * LN_2 + s * even) + s * square * odd
            }

            #[inline(always)]
            fn fast_exp(self) -> Self {
                use std::$type::consts::{LN_2, LOG2_E};
                const MANTISSA_BITS: u32 = $type::MANTISSA_DIGITS - 1;
                const MAX_EXP_ARGUMENT: $type = ($type::MAX_EXP - 3) as $type * LN_2;
                // Adding this rounds to a whole number and leaves that number in the low bits.
                const ROUNDING_BIAS: $type = (3u64 << (MANTISSA_BITS - 1)) as $type;
                let x = self.clamp_min(-MAX_EXP_ARGUMENT).clamp_max(MAX_EXP_ARGUMENT);
                let rounded = x * LOG2_E + ROUNDING_BIAS;
                let remainder = x - (rounded - ROUNDING_BIAS) * LN_2;
                let mut series = 1.0;
                for term in (1..$exp_terms).rev() {
                    series = series * (remainder * (1.0 / term as $type)) + 1.0;
                }
                let power: $bits = rounded.to_bits() << MANTISSA_BITS;
                series * Self::from_bits(power.wrapping_add(Self::ONE.to_bits()))
            }
        }
    };
}
real!(f32, u32, tiny: 1e-15, ln_terms: 4, exp_terms: 8);
real!(f64, u64, tiny: 1e-100, ln_terms: 10, exp_terms: 14);

/// The slice itself, if it is already in precision `T`.
pub(crate) fn as_real<E: Element, T: Real>(values: &[E]) -> Option<&[T]> {
    (std::any::TypeId::of::<E>() == std::any::TypeId::of::<T>())
        .then(|| bytemuck::cast_slice(values))
}
