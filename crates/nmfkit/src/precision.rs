//! Dispatch between the two working precisions.

use std::any::Any;

/// Evaluates `$body` with the type `$float` as `f32` if `$is_single`, and otherwise as `f64`.
///
/// ```
/// let is_single = true;
/// assert_eq!(nmfkit::with_precision!(is_single, T => size_of::<T>()), 4);
/// ```
#[macro_export]
macro_rules! with_precision {
    ($is_single:expr, $float:ident => $body:expr) => {
        if $is_single {
            type $float = f32;
            $body
        } else {
            type $float = f64;
            $body
        }
    };
}

/// The instance of the generic `$function` for the caller's type parameter `T`.
///
/// A generic function is compiled again in each crate that calls it, which for the engine takes
/// minutes. A static function pointer is compiled once, in this crate.
macro_rules! precompiled {
    ($function:path: $signature:ty) => {{
        type Signature<T> = $signature;
        static SINGLE: Signature<f32> = $function;
        static DOUBLE: Signature<f64> = $function;
        $crate::precision::select_by_type::<Signature<T>>([&SINGLE, &DOUBLE])
    }};
}
pub(crate) use precompiled;

pub(crate) fn select_by_type<F: Any>(candidates: [&'static dyn Any; 2]) -> &'static F {
    let selected = candidates.into_iter().find_map(<dyn Any>::downcast_ref);
    selected.expect("`Real` is sealed to f32 and f64")
}
