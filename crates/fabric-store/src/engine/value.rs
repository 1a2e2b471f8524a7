//! What goes into a statement, and what comes out.

use std::borrow::Cow;

use fabric_api::{Error, Result, error};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The values of a statement's `?1`, `?2` and so on.
macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$(&$value as &dyn $crate::engine::ToParam),*]
    };
}
pub(crate) use params;

/// A value that is stored as JSON text.
#[derive(Clone, Debug)]
pub struct Json<T>(pub T);

/// A null has a type too, since PostgreSQL cannot always infer one.
#[derive(Clone, Debug)]
pub enum Param<'a> {
    Integer(Option<i64>),
    Real(Option<f64>),
    Text(Option<Cow<'a, str>>),
}

pub trait ToParam: Sync {
    fn to_param(&self) -> Result<Param<'_>>;

    fn null() -> Param<'static>
    where
        Self: Sized;
}

macro_rules! to_param {
    ($($type:ty $([$($generics:tt)+])? => $variant:ident, |$value:ident| $convert:expr;)+) => {$(
        impl<$($($generics)+)?> ToParam for $type {
            fn to_param(&self) -> Result<Param<'_>> {
                let $value = self;
                Ok(Param::$variant(Some($convert)))
            }

            fn null() -> Param<'static> {
                Param::$variant(None)
            }
        }
    )+};
}

to_param! {
    i64 => Integer, |value| *value;
    u64 => Integer, |value| (*value).try_into().unwrap_or(i64::MAX);
    usize => Integer, |value| (*value).try_into().unwrap_or(i64::MAX);
    bool => Integer, |value| i64::from(*value);
    f64 => Real, |value| *value;
    &str => Text, |value| Cow::Borrowed(*value);
    String => Text, |value| Cow::Borrowed(value.as_str());
    Json<T> [T: Serialize + Sync] => Text, |value| Cow::Owned(serde_json::to_string(&value.0)?);
}

impl<T: ToParam> ToParam for Option<T> {
    fn to_param(&self) -> Result<Param<'_>> {
        self.as_ref().map_or_else(|| Ok(T::null()), T::to_param)
    }

    fn null() -> Param<'static> {
        T::null()
    }
}

impl<T: ToParam> ToParam for &T {
    fn to_param(&self) -> Result<Param<'_>> {
        T::to_param(self)
    }

    fn null() -> Param<'static> {
        T::null()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
}

impl Cell {
    fn is_not(&self, expected: &str) -> Error {
        let found = match self {
            Self::Null => "null",
            Self::Integer(_) => "an integer",
            Self::Real(_) => "a real number",
            Self::Text(_) => "text",
        };
        error!(Failed, "expected {expected}, found {found}")
    }

    fn text(&self) -> Result<&str> {
        if let Self::Text(text) = self { Ok(text) } else { Err(self.is_not("text")) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row(pub(super) Vec<Cell>);

impl Row {
    /// Reads a column, counting from 0.
    pub fn get<T: FromCell>(&self, index: usize) -> Result<T> {
        let cell = self.0.get(index).ok_or_else(|| error!(Failed, "a stored row has no column {index}"))?;
        T::from_cell(cell).map_err(|error| error.context(format_args!("reading column {index} of a stored row")))
    }
}

/// What a statement gave.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub rows: Vec<Row>,
    pub changed: u64,
}

pub trait FromCell: Sized {
    fn from_cell(cell: &Cell) -> Result<Self>;
}

impl FromCell for i64 {
    fn from_cell(cell: &Cell) -> Result<Self> {
        if let Cell::Integer(value) = cell { Ok(*value) } else { Err(cell.is_not("an integer")) }
    }
}

impl FromCell for f64 {
    fn from_cell(cell: &Cell) -> Result<Self> {
        match cell {
            Cell::Real(value) => Ok(*value),
            Cell::Integer(value) => Ok(*value as f64),
            _ => Err(cell.is_not("a number")),
        }
    }
}

impl FromCell for bool {
    fn from_cell(cell: &Cell) -> Result<Self> {
        Ok(i64::from_cell(cell)? != 0)
    }
}

impl FromCell for String {
    fn from_cell(cell: &Cell) -> Result<Self> {
        Ok(cell.text()?.to_owned())
    }
}

impl<T: DeserializeOwned> FromCell for Json<T> {
    fn from_cell(cell: &Cell) -> Result<Self> {
        Ok(Self(serde_json::from_str(cell.text()?)?))
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: &Cell) -> Result<Self> {
        if *cell == Cell::Null { Ok(None) } else { T::from_cell(cell).map(Some) }
    }
}
