//! Serde types as values.

use std::fmt;

use plimsoll_functions::{
    sum::write_integer,
    value::{Open, Shape, Value},
};
use serde::{Serialize, ser};

#[derive(Debug)]
pub(super) struct SerdeError(pub Box<str>);

type Result<T = ()> = std::result::Result<T, SerdeError>;

impl fmt::Display for SerdeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SerdeError {}

impl ser::Error for SerdeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string().into())
    }
}

#[inline]
pub(super) fn encode<T: Serialize + ?Sized>(
    record: &T,
    out: &mut Vec<u8>,
) -> plimsoll_common::Result<()> {
    record.serialize(Encoder(out)).map_err(|error| {
        let name = std::any::type_name::<T>();
        plimsoll_common::Error::input(format_args!("cannot serialize a {name}: {error}"))
    })
}

struct Encoder<'a>(&'a mut Vec<u8>);

/// A nested value, and the variant around it if there is one.
struct Nest<'a> {
    out: &'a mut Vec<u8>,
    open: Open,
    variant: Option<Open>,
}

impl<'a> Encoder<'a> {
    #[inline(always)]
    fn write(self, value: Value<'_>) -> Result {
        value.write(self.0);
        Ok(())
    }

    #[inline(always)]
    fn nest(self, shape: Shape, variant: Option<(u32, &str)>) -> Result<Nest<'a>> {
        let variant = variant.map(|variant| open_variant(variant, self.0));
        Ok(Nest { open: Open::new(shape, self.0), out: self.0, variant })
    }
}

fn open_variant((index, name): (u32, &str), out: &mut Vec<u8>) -> Open {
    let open = Open::new(Shape::Variant, out);
    Value::Int(index.into()).write(out);
    Value::Str(name.as_bytes()).write(out);
    open
}

impl Nest<'_> {
    #[inline(always)]
    fn push<T: Serialize + ?Sized>(&mut self, item: &T) -> Result {
        item.serialize(Encoder(self.out))
    }

    #[inline(always)]
    fn close(self) -> Result {
        self.open.close(self.out);
        if let Some(variant) = self.variant {
            variant.close(self.out);
        }
        Ok(())
    }
}

macro_rules! small_integers {
    ($($method:ident: $type:ty),*) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result {
            self.write(Value::Int(number.into()))
        }
    )*};
}

macro_rules! large_integers {
    ($($method:ident: $type:ty),*) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result {
            match number.try_into() {
                Ok(number) => Value::Int(number).write(self.0),
                Err(_) => write_integer(&number.into(), self.0),
            }
            Ok(())
        }
    )*};
}

impl<'a> ser::Serializer for Encoder<'a> {
    type Ok = ();
    type Error = SerdeError;
    type SerializeSeq = Nest<'a>;
    type SerializeTuple = Nest<'a>;
    type SerializeTupleStruct = Nest<'a>;
    type SerializeTupleVariant = Nest<'a>;
    type SerializeMap = Nest<'a>;
    type SerializeStruct = Nest<'a>;
    type SerializeStructVariant = Nest<'a>;

    small_integers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    small_integers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32);
    large_integers!(serialize_u64: u64, serialize_i128: i128, serialize_u128: u128);

    fn serialize_bool(self, truth: bool) -> Result {
        self.write(Value::Bool(truth))
    }

    fn serialize_f32(self, number: f32) -> Result {
        self.write(Value::Float(number.into()))
    }

    #[inline]
    fn serialize_f64(self, number: f64) -> Result {
        self.write(Value::Float(number))
    }

    fn serialize_char(self, letter: char) -> Result {
        self.serialize_str(letter.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result {
        self.write(Value::Str(text.as_bytes()))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result {
        self.write(Value::Bytes(bytes))
    }

    fn serialize_none(self) -> Result {
        self.write(Value::None)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, item: &T) -> Result {
        let mut some = self.nest(Shape::Some, None)?;
        some.push(item)?;
        some.close()
    }

    fn serialize_unit(self) -> Result {
        self.write(Value::None)
    }

    fn serialize_unit_struct(self, _: &str) -> Result {
        self.write(Value::None)
    }

    fn serialize_unit_variant(self, _: &str, index: u32, name: &str) -> Result {
        open_variant((index, name), self.0).close(self.0);
        Ok(())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, item: &T) -> Result {
        item.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        index: u32,
        name: &str,
        item: &T,
    ) -> Result {
        let open = open_variant((index, name), self.0);
        let mut variant = Nest { out: self.0, open, variant: None };
        variant.push(item)?;
        variant.close()
    }

    /// Unlike a Python list, a `Vec` can be a key.
    fn serialize_seq(self, _: Option<usize>) -> Result<Nest<'a>> {
        self.nest(Shape::Tuple, None)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Nest<'a>> {
        self.nest(Shape::Tuple, None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Nest<'a>> {
        self.nest(Shape::Tuple, None)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        index: u32,
        name: &str,
        _: usize,
    ) -> Result<Nest<'a>> {
        self.nest(Shape::Tuple, Some((index, name)))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Nest<'a>> {
        self.nest(Shape::Map, None)
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Nest<'a>> {
        self.nest(Shape::Struct, None)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        index: u32,
        name: &str,
        _: usize,
    ) -> Result<Nest<'a>> {
        self.nest(Shape::Struct, Some((index, name)))
    }
}

/// Serde has a trait for each kind of nested value, and all of them do the same here.
macro_rules! nest_as {
    ($trait:ident: $($method:ident($($name:ident)?)),*) => {
        impl ser::$trait for Nest<'_> {
            type Ok = ();
            type Error = SerdeError;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? item: &T) -> Result {
                    $(self.push($name)?;)?
                    self.push(item)
                }
            )*

            #[inline]
            fn end(self) -> Result {
                self.close()
            }
        }
    };
}

nest_as!(SerializeSeq: serialize_element());
nest_as!(SerializeTuple: serialize_element());
nest_as!(SerializeTupleStruct: serialize_field());
nest_as!(SerializeTupleVariant: serialize_field());
nest_as!(SerializeMap: serialize_key(), serialize_value());
nest_as!(SerializeStruct: serialize_field(name));
nest_as!(SerializeStructVariant: serialize_field(name));
