//! A flat buffer of numbers of any real type, in the element type of its file.

use std::any::TypeId;
use std::fmt;

use nmf_core::data::Element;
use strum::VariantArray;

use crate::bytes::Bytes;
use crate::error::ErrorKind;

/// The runtime tag of an [`Element`] type. It prints as NumPy's name for the type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray)]
#[allow(missing_docs, reason = "the variants are NumPy's types")]
pub enum Dtype {
    #[strum(to_string = "uint8")]
    U8,
    #[strum(to_string = "int8")]
    I8,
    #[strum(to_string = "uint16")]
    U16,
    #[strum(to_string = "int16")]
    I16,
    #[strum(to_string = "uint32")]
    U32,
    #[strum(to_string = "int32")]
    I32,
    #[strum(to_string = "uint64")]
    U64,
    #[strum(to_string = "int64")]
    I64,
    #[strum(to_string = "float32")]
    F32,
    #[strum(to_string = "float64")]
    F64,
}

/// Evaluates `$body` with `$alias` bound to the Rust type of a [`Dtype`].
macro_rules! with_dtype {
    (@match $dtype:expr, $alias:ident, $body:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::values::Dtype::$variant => {
                type $alias = $type;
                $body
            })*
        }
    };
    ($dtype:expr, $alias:ident => $body:expr) => {
        with_dtype!(@match $dtype, $alias, $body;
            U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, F32 f32, F64 f64)
    };
}
pub(crate) use with_dtype;

impl Dtype {
    /// The tag of `E`.
    ///
    /// # Panics
    /// If `E` is not a primitive type.
    pub fn of<E: Element>() -> Self {
        let is_match =
            |dtype: &&Self| with_dtype!(dtype, T => TypeId::of::<T>() == TypeId::of::<E>());
        *Self::VARIANTS.iter().find(is_match).expect("E is a primitive type")
    }

    /// The size of one number, in bytes.
    pub fn size(self) -> usize {
        with_dtype!(self, E => size_of::<E>())
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The integer type of `size` bytes.
    pub(crate) fn find_integer(size: usize, is_signed: bool) -> Option<Self> {
        use Dtype::*;
        let integers = if is_signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] };
        integers.into_iter().find(|dtype| dtype.size() == size)
    }

    /// Whether `f32` represents every value exactly, and is therefore the working precision.
    pub fn fits_f32(self) -> bool {
        self == Self::F32 || self.size() <= 2
    }
}

/// The order of the bytes within a stored number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Endian {
    Little,
    Big,
}

impl Endian {
    pub(crate) const NATIVE: Self =
        if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    /// The number at the start of `bytes`, which may be unaligned but must be long enough.
    #[inline]
    pub(crate) fn read<E: Element>(self, bytes: &[u8]) -> E {
        let mut value: E = bytemuck::pod_read_unaligned(&bytes[..size_of::<E>()]);
        if self != Self::NATIVE {
            bytemuck::bytes_of_mut(&mut value).reverse();
        }
        value
    }
}

/// How the numbers of an array are stored.
#[derive(Clone, Copy)]
pub(crate) struct NumberType {
    /// For `float16`, the type of its bits.
    pub(crate) stored: Dtype,
    pub(crate) endian: Endian,
    pub(crate) is_half: bool,
}

impl NumberType {
    pub(crate) fn get_dtype(self) -> Dtype {
        if self.is_half { Dtype::F32 } else { self.stored }
    }

    pub(crate) fn decode(self, bytes: Bytes) -> Values {
        let stored = Values::decode(bytes, self.stored, self.endian);
        if self.is_half { stored.widen_half() } else { stored }
    }
}

/// Numbers of one [`Dtype`], in memory or mapped from a file. Cloning shares them.
#[derive(Clone)]
pub struct Values {
    dtype: Dtype,
    /// Aligned for `dtype`, in native byte order.
    bytes: Bytes,
}

impl Values {
    /// Views stored numbers in place, or copies them if their byte order or alignment is not native.
    pub(crate) fn decode(bytes: Bytes, dtype: Dtype, endian: Endian) -> Self {
        with_dtype!(dtype, E => {
            let is_native = endian == Endian::NATIVE || size_of::<E>() == 1;
            if is_native && bytemuck::try_cast_slice::<u8, E>(&bytes).is_ok() {
                return Self { dtype, bytes };
            }
            let (stored, _) = bytes.as_chunks::<{ size_of::<E>() }>();
            stored.iter().map(|number| endian.read(number)).collect::<Vec<E>>().into()
        })
    }

    /// Allocates `count` zeros if memory allows, and lets `write` overwrite their bytes.
    pub(crate) fn fill(
        dtype: Dtype,
        count: u128,
        write: impl FnOnce(&mut [u8]) -> Result<(), ErrorKind>,
    ) -> Result<Self, ErrorKind> {
        nmf_core::backend::check_memory(count.saturating_mul(dtype.size() as u128))?;
        with_dtype!(dtype, E => {
            let mut numbers = vec![E::default(); count as usize];
            write(bytemuck::cast_slice_mut(&mut numbers))?;
            Ok(numbers.into())
        })
    }

    /// Converts `numbers` to `dtype`. For an integer type they are rounded and clamped.
    pub(crate) fn from_f64(dtype: Dtype, numbers: &[f64]) -> Self {
        let round = |number: f64| if dtype.is_float() { number } else { number.round() };
        with_dtype!(dtype, E => {
            let convert = |&number: &f64| <E as Element>::from_f64_lossy(round(number));
            numbers.iter().map(convert).collect::<Vec<E>>().into()
        })
    }

    /// Converts `uint16` values that are the bits of `float16` numbers to `float32`.
    pub(crate) fn widen_half(&self) -> Self {
        let widen = |&bits: &u16| half::f16::from_bits(bits).to_f32();
        self.cast_slice().iter().map(widen).collect::<Vec<f32>>().into()
    }

    /// The same numbers in memory, so that their file need not stay mapped.
    pub(crate) fn into_unmapped(self) -> Self {
        match self.bytes.is_mapped() {
            true => with_dtype!(self.dtype, E => self.cast_slice::<E>().to_vec().into()),
            false => self,
        }
    }

    /// The numbers in native byte order.
    pub(crate) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The numbers, converted to `E`. They are not copied if they are an unshared `Vec<E>`.
    pub fn into_vec<E: Element>(self) -> Vec<E> {
        if self.dtype != Dtype::of::<E>() {
            return self.to_vec();
        }
        match self.bytes.into_owner::<Owned<E>>() {
            Ok(Owned(numbers)) => numbers,
            Err(bytes) => bytemuck::cast_slice(&bytes).to_vec(),
        }
    }

    /// The type of the numbers.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// A copy of the numbers, converted to `E`.
    pub fn to_vec<E: Element>(&self) -> Vec<E> {
        with_dtype!(self.dtype, Stored => {
            self.cast_slice::<Stored>().iter().map(|value| E::from_f64_lossy(value.to_f64())).collect()
        })
    }

    /// The first `count` numbers, as declared by a header.
    pub(crate) fn prefix(&self, count: usize, unit: &'static str) -> Result<Self, ErrorKind> {
        self.clone().take(count, unit)
    }

    /// Splits off the first `count` numbers.
    pub(crate) fn take(&mut self, count: usize, unit: &'static str) -> Result<Self, ErrorKind> {
        let size = count as u128 * self.dtype.size() as u128;
        match self.bytes.take(size, unit) {
            Ok(bytes) => Ok(Self { dtype: self.dtype, bytes }),
            Err(_) => Err(ErrorKind::truncated(unit, count as u128, self.len())),
        }
    }

    /// The numbers as indices, shared if they have 32 bits. A number that is not in the range of
    /// `u32` becomes at least 2³¹.
    pub(crate) fn to_indices(&self) -> Indices {
        if matches!(self.dtype, Dtype::I32 | Dtype::U32) {
            return Indices(Self { dtype: Dtype::U32, ..self.clone() });
        }
        let to_index = |value: f64| if value >= 0.0 { value as u32 } else { u32::MAX };
        let indices: Vec<u32> = with_dtype!(self.dtype, E => {
            self.cast_slice::<E>().iter().map(|value| to_index(value.to_f64())).collect()
        });
        Indices(indices.into())
    }

    pub(crate) fn get(&self, index: usize) -> f64 {
        with_dtype!(self.dtype, E => self.cast_slice::<E>()[index].to_f64())
    }

    /// The numbers as `E`, which `with_dtype!` has matched to their type.
    pub(crate) fn cast_slice<E: Element>(&self) -> &[E] {
        bytemuck::cast_slice(&self.bytes)
    }
}

struct Owned<E>(Vec<E>);

impl<E: Element> AsRef<[u8]> for Owned<E> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<E: Element> From<Vec<E>> for Values {
    fn from(numbers: Vec<E>) -> Self {
        Self { dtype: Dtype::of::<E>(), bytes: Bytes::new(Owned(numbers)) }
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} values", self.len(), self.dtype)
    }
}

/// [`Values`] of type `u32`.
#[derive(Clone, Debug)]
pub(crate) struct Indices(Values);

impl Indices {
    pub(crate) fn into_values(self) -> Values {
        self.0
    }

    /// Fails unless every index is below `end`.
    pub(crate) fn check_bound(self, end: usize, location: &str) -> Result<Self, ErrorKind> {
        match self.as_ref().iter().copied().max() {
            Some(max) if max as usize >= end => {
                Err(ErrorKind::malformed(location, format!("a value is outside 0..{end}")))
            }
            _ => Ok(self),
        }
    }
}

impl AsRef<[u32]> for Indices {
    fn as_ref(&self) -> &[u32] {
        self.0.cast_slice()
    }
}
