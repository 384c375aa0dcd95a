package main

import (
	"context"
	"strings"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// functions has one, provider::widget::shout(text), which gives the text in capitals.
func functions() map[string]*proto.Function {
	return map[string]*proto.Function{"shout": {
		Parameters: []*proto.FunctionParameter{{Name: "text", Type: tftypes.String}},
		Return:     &proto.FunctionReturn{Type: tftypes.String},
	}}
}

func (*provider) GetFunctions(context.Context, *proto.GetFunctionsRequest) (*proto.GetFunctionsResponse, error) {
	return &proto.GetFunctionsResponse{Functions: functions()}, nil
}

func (*provider) CallFunction(_ context.Context, r *proto.CallFunctionRequest) (*proto.CallFunctionResponse, error) {
	argument, err := r.Arguments[0].Unmarshal(tftypes.String)
	if err != nil {
		return nil, err
	}
	result, err := proto.NewDynamicValue(tftypes.String, stringValue(strings.ToUpper(object{"text": argument}.text("text"))))
	return &proto.CallFunctionResponse{Result: &result}, err
}

// secretSchema is that of the ephemeral resource widget_secret, whose value is the provider block's region.
func secretSchema() *proto.Schema {
	return schemaOf(&proto.SchemaAttribute{Name: "value", Type: tftypes.String, Computed: true})
}

func (*provider) ValidateEphemeralResourceConfig(context.Context, *proto.ValidateEphemeralResourceConfigRequest) (*proto.ValidateEphemeralResourceConfigResponse, error) {
	return &proto.ValidateEphemeralResourceConfigResponse{}, nil
}

func (p *provider) OpenEphemeralResource(context.Context, *proto.OpenEphemeralResourceRequest) (*proto.OpenEphemeralResourceResponse, error) {
	record("opened a secret")
	result, err := object{"value": stringValue(*p.region.Load())}.encode(secretSchema())
	return &proto.OpenEphemeralResourceResponse{Result: result}, err
}

func (*provider) CloseEphemeralResource(context.Context, *proto.CloseEphemeralResourceRequest) (*proto.CloseEphemeralResourceResponse, error) {
	record("closed a secret")
	return &proto.CloseEphemeralResourceResponse{}, nil
}
