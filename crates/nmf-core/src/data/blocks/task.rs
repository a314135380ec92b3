//! Functions that blocks can run, and the table in which they find them by name.

use std::any::{Any, type_name};
use std::borrow::Borrow;
use std::collections::HashMap;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::session::{decode, encode};
use super::{Block, Merge, Output};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::kernels::Real;

/// A type that a task can take by reference. A factor in blocks arrives as the block's own part.
pub trait Argument: ToOwned<Owned: DeserializeOwned> + Serialize + 'static {}

impl<A: ?Sized + ToOwned<Owned: DeserializeOwned> + Serialize + 'static> Argument for A {}

/// A named function of up to five [`Argument`]s, which returns an [`Output`].
///
/// `D` is `PhantomData<T>` if a `&Data<T>` precedes the arguments, and otherwise `()`.
pub trait Task<D, Signature>: Copy + Send + Sync + 'static {
    /// A tuple of references to its arguments.
    type Arguments<'r>: Serialize;
    /// What it returns.
    type Output: Output;

    /// Calls the function.
    fn call(self, data: Option<&Data<'_, f64>>, arguments: Self::Arguments<'_>) -> Self::Output;

    /// Calls the function on encoded arguments.
    fn call_encoded(self, block: &Block<'_>, arguments: &[u8]) -> Result<Self::Output>;
}

macro_rules! impl_task {
    ($($type:ident $name:ident),*) => {
        impl_task!(@impl [T: Real,] PhantomData<T>, [&Data<'_, T>,], |data| [&data.expect("the task reads data").cast(),] $($type $name),*);
        impl_task!(@impl [] (), [], |_data| [] $($type $name),*);
    };
    (@impl [$($generic:tt)*] $marker:ty, [$($first_type:tt)*], |$data:ident| [$($first:tt)*] $($type:ident $name:ident),*) => {
        impl<$($generic)* F, O: Output, $($type: ?Sized + Argument),*> Task<$marker, fn($(&$type),*)> for F
        where
            F: Fn($($first_type)* $(&$type),*) -> O + Copy + Send + Sync + 'static,
        {
            type Arguments<'r> = ($(&'r $type,)*);
            type Output = O;

            fn call(self, $data: Option<&Data<'_, f64>>, ($($name,)*): Self::Arguments<'_>) -> O {
                self($($first)* $($name),*)
            }

            fn call_encoded(self, block: &Block<'_>, arguments: &[u8]) -> Result<O> {
                let (($($name,)*), $data): (($($type::Owned,)*), _) = (block.decode(arguments)?, block.data());
                Ok(self($($first)* $($name.borrow()),*))
            }
        }
    };
}

impl_task!();
impl_task!(A a);
impl_task!(A a, B b);
impl_task!(A a, B b, C c);
impl_task!(A a, B b, C c, D d);
impl_task!(A a, B b, C c, D d, E e);

/// A task's result for some consecutive blocks.
pub(super) type Part = Box<dyn Any + Send>;

/// A task without its types.
pub(super) struct TableEntry {
    #[allow(clippy::type_complexity, reason = "it is the signature of one function")]
    pub(super) run: Box<dyn Fn(&Block<'_>, &[u8]) -> Result<Part> + Send + Sync>,
    pub(super) merge: fn(Part, Part) -> Result<Part>,
    pub(super) encode: fn(Part) -> Vec<u8>,
    pub(super) decode: fn(&[u8]) -> Result<Part>,
}

/// The tasks that blocks can run.
#[derive(Default)]
pub struct TaskTable(HashMap<&'static str, TableEntry>);

impl TaskTable {
    /// Adds a task whose first parameter is the data.
    pub fn add<T: Real, S, F: Task<PhantomData<T>, S>>(&mut self, task: F) -> &mut Self {
        self.insert(task)
    }

    /// Adds a task that reads no data.
    pub fn add_without_data<S, F: Task<(), S>>(&mut self, task: F) -> &mut Self {
        self.insert(task)
    }

    fn insert<D, S, F: Task<D, S>>(&mut self, task: F) -> &mut Self {
        let run = move |block: &Block<'_>, arguments: &[u8]| -> Result<Part> {
            Ok(Box::new(task.call_encoded(block, arguments)?.into_part(block)?))
        };
        let entry = build_entry::<<F::Output as Output>::Part>(Box::new(run));
        self.0.insert(type_name::<F>(), entry);
        self
    }

    pub(super) fn get(&self, name: &str) -> Result<&TableEntry> {
        self.0.get(name).ok_or_else(|| Error::Executor(format!("unknown task {name}")))
    }
}

#[allow(clippy::type_complexity, reason = "it is the signature of one function")]
fn build_entry<M: Merge>(
    run: Box<dyn Fn(&Block<'_>, &[u8]) -> Result<Part> + Send + Sync>,
) -> TableEntry {
    fn downcast<M: Merge>(part: Part) -> M {
        *part.downcast().expect("only replies to one request are merged")
    }
    TableEntry {
        run,
        merge: |total, next| Ok(Box::new(downcast::<M>(total).merge(downcast(next))?)),
        encode: |part| encode(&downcast::<M>(part)),
        decode: |bytes| Ok(Box::new(decode::<M>(bytes)?)),
    }
}
