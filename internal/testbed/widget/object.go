package main

import (
	"maps"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// object is a block's attributes, and empty for a resource that does not exist.
type object map[string]tftypes.Value

func decode(raw *proto.DynamicValue, schema *proto.Schema) (object, error) {
	value, err := raw.Unmarshal(schema.ValueType())
	if err != nil {
		return nil, err
	}
	var attributes map[string]tftypes.Value
	err = value.As(&attributes)
	return maps.Clone(attributes), err
}

// encode takes each attribute that the object lacks to be null.
func (o object) encode(schema *proto.Schema) (*proto.DynamicValue, error) {
	attributes := map[string]tftypes.Value{}
	for _, attribute := range schema.Block.Attributes {
		attributes[attribute.Name] = tftypes.NewValue(attribute.Type, nil)
	}
	maps.Copy(attributes, o)
	raw, err := proto.NewDynamicValue(schema.ValueType(), tftypes.NewValue(schema.ValueType(), attributes))
	return &raw, err
}

// text returns a string attribute, or "" if it is null or unknown.
func (o object) text(name string) (text string) {
	if value, found := o[name]; found {
		_ = value.As(&text)
	}
	return text
}

func stringValue(text string) tftypes.Value { return tftypes.NewValue(tftypes.String, text) }
