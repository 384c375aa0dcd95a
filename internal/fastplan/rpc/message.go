// Package rpc knows as much of the provider protocol, versions 5 and 6, as the
// fast plan needs: what each method is for, and how to read and write a few
// fields of a message. Messages otherwise stay bytes, so that fields which a
// later client adds pass through unchanged.
package rpc

import (
	"bytes"
	"errors"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
)

// Message is an encoded protocol buffer.
type Message []byte

// Field is one field of a message.
type Field struct {
	Number protowire.Number
	// Value is the content of a string or a nested message, and otherwise the encoded number.
	Value Message
	// Encoded is the whole field, with its tag.
	Encoded Message
}

// Fields splits a message into its fields, in the order in which they were sent.
func (m Message) Fields() (fields []Field, _ error) {
	for len(m) > 0 {
		number, wireType, size := protowire.ConsumeField(m)
		if size < 0 {
			return nil, errors.New("the message is not a protocol buffer")
		}
		_, _, tagSize := protowire.ConsumeTag(m)
		value := m[tagSize:size]
		if wireType == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		fields, m = append(fields, Field{number, value, m[:size]}), m[size:]
	}
	return fields, nil
}

// All returns every value of a field. A malformed message has none.
func (m Message) All(number protowire.Number) (values []Message) {
	fields, _ := m.Fields()
	for _, field := range fields {
		if field.Number == number {
			values = append(values, field.Value)
		}
	}
	return values
}

// Get returns the value of a field, or nil if it is absent.
func (m Message) Get(number protowire.Number) Message {
	if values := m.All(number); len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

// Uint returns the value of a field that is an integer or a boolean, or 0 if it is absent.
func (m Message) Uint(number protowire.Number) uint64 {
	value, _ := protowire.ConsumeVarint(m.Get(number))
	return value
}

// With appends a string or a nested message. Like append, it may reuse m's memory.
func (m Message) With(number protowire.Number, value []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), value)
}

// WithUint appends an integer or a boolean. Like append, it may reuse m's memory.
func (m Message) WithUint(number protowire.Number, value uint64) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), value)
}

// NewServer returns a gRPC server that gives every call to handle. Its streams
// send and receive a *Message.
func NewServer(handle func(Method, grpc.ServerStream) error) *grpc.Server {
	return grpc.NewServer(
		grpc.ForceServerCodec(codec{}), grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(stream)
			return handle(Method(method), stream)
		}))
}

// AsBytes is the option for a call whose request and reply are each a *Message.
func AsBytes() grpc.CallOption { return grpc.ForceCodec(codec{}) }

// codec passes a *Message through gRPC as it is.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(message any) ([]byte, error) { return *message.(*Message), nil }

func (codec) Unmarshal(data []byte, message any) error {
	*message.(*Message) = bytes.Clone(data)
	return nil
}
