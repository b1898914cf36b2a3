//! Values as serde types.

use std::fmt;

use num_bigint::BigInt;
use plimsoll_common::Error;
use plimsoll_functions::value::{Items, Shape, Value};
use serde::{
    de::{
        self, DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor,
        value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};

use super::encode::SerdeError;

type Result<T> = std::result::Result<T, SerdeError>;

impl de::Error for SerdeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string().into())
    }
}

#[inline]
pub(super) fn decode<T: DeserializeOwned>(value: Value<'_>) -> plimsoll_common::Result<T> {
    let decoded = match value {
        // Checking the line as a whole spares the parser a check of each string.
        Value::Json(line) => {
            text(line).and_then(|line| serde_json::from_str(line).map_err(SerdeError::custom))
        }
        _ => T::deserialize(Decoder(value)),
    };
    decoded.map_err(|error| {
        Error::input(format_args!("the record is no {}: {error}", std::any::type_name::<T>()))
    })
}

#[derive(Clone, Copy)]
struct Decoder<'a>(Value<'a>);

impl<'a> IntoDeserializer<'a, SerdeError> for Decoder<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[inline]
fn text(bytes: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(bytes).map_err(SerdeError::custom)
}

fn entries<'a>(
    items: Items<'a>,
) -> MapDeserializer<'a, impl Iterator<Item = (Decoder<'a>, Decoder<'a>)>, SerdeError> {
    MapDeserializer::new(items.pairs().map(|(name, value)| (Decoder(name), Decoder(value))))
}

/// The cells of a CSV file are strings, and are parsed where the type asks for something else.
macro_rules! parse_cells {
    ($($method:ident: $visit:ident),*) => {$(
        #[inline]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            let Value::Str(cell) = self.0 else { return self.deserialize_any(visitor) };
            let cell = text(cell)?;
            match cell.trim().to_ascii_lowercase().parse() {
                Ok(parsed) => visitor.$visit(parsed),
                Err(_) => Err(SerdeError::invalid_value(de::Unexpected::Str(cell), &visitor)),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for Decoder<'a> {
    type Error = SerdeError;

    #[inline]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::None => visitor.visit_unit(),
            Value::Bool(truth) => visitor.visit_bool(truth),
            Value::Int(number @ 0..) => visitor.visit_u64(number as u64),
            Value::Int(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::BigInt(bytes) => visit_big(&BigInt::from_signed_bytes_le(bytes), visitor),
            Value::Str(bytes) => visitor.visit_borrowed_str(text(bytes)?),
            Value::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::Nested(Shape::Tuple | Shape::List, items) => {
                SeqDeserializer::new(items.map(Decoder)).deserialize_any(visitor)
            }
            Value::Nested(Shape::Map | Shape::Struct, items) => {
                entries(items).deserialize_any(visitor)
            }
            Value::Nested(Shape::Some, items) => visitor.visit_some(Self(Value::read(items.0))),
            // Serde's form for an enum: its name alone, or a map from that to its content.
            Value::Nested(Shape::Variant, mut items) => {
                items.next();
                match items.count() {
                    1 => Self(Value::read(items.0)).deserialize_any(visitor),
                    _ => entries(items).deserialize_any(visitor),
                }
            }
            other => Err(SerdeError::custom(format_args!("it is {}", other.kind()))),
        }
    }

    parse_cells!(deserialize_bool: visit_bool, deserialize_f32: visit_f32, deserialize_f64: visit_f64);
    parse_cells!(deserialize_i8: visit_i8, deserialize_i16: visit_i16, deserialize_i32: visit_i32);
    parse_cells!(deserialize_u8: visit_u8, deserialize_u16: visit_u16, deserialize_u32: visit_u32);
    parse_cells!(deserialize_i64: visit_i64, deserialize_u64: visit_u64);
    parse_cells!(deserialize_i128: visit_i128, deserialize_u128: visit_u128);

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            // Only a cell is not wrapped, so an empty string here is an empty cell.
            Value::None | Value::Str([]) => visitor.visit_none(),
            Value::Nested(Shape::Some, _) => self.deserialize_any(visitor),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::Bytes(bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        let Value::Nested(Shape::Variant, mut items) = self.0 else {
            let Value::Str(name) = self.0 else { return self.deserialize_any(visitor) };
            return visitor.visit_enum(text(name)?.into_deserializer());
        };
        items.next();
        match items.count() {
            1 => Self(Value::read(items.0)).deserialize_enum("", &[], visitor),
            _ => visitor.visit_enum(MapAccessDeserializer::new(entries(items))),
        }
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        char str string bytes byte_buf unit unit_struct tuple tuple_struct map struct identifier
        ignored_any
    }
}

fn visit_big<'a, V: Visitor<'a>>(number: &BigInt, visitor: V) -> Result<V::Value> {
    if let Ok(number) = number.try_into() {
        visitor.visit_u64(number)
    } else if let Ok(number) = number.try_into() {
        visitor.visit_i128(number)
    } else if let Ok(number) = number.try_into() {
        visitor.visit_u128(number)
    } else {
        Err(SerdeError::custom(format_args!("{number} is too large")))
    }
}
