// Command widget is a small real provider, acme/widget, for the tests and the
// demo. Its one resource exists only in state:
//
//	resource "widget_thing" "example" {
//	  name = "a"     # a change replaces it
//	  size = 1       # optional; changes in place
//	  hold = "/file" # optional; apply makes "/file.waiting", then waits for "/file"
//	}                # id is the name, known after apply
//
// A held apply that is asked to stop makes "/file.stopping", and goes on waiting.
// A test that signals the client must see that before it makes "/file": OpenTofu
// 1.11 can empty a local state if it takes a signal just as an apply ends.
package main

import (
	"context"
	"log"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
)

func main() {
	if err := tf6server.Serve("example.test/acme/widget", func() proto.ProviderServer { return provider{} }); err != nil {
		log.Fatal(err)
	}
}

// provider answers what a client asks of a provider with one resource type. The
// embedded interface stands for the rest, which its schema gives no cause to call.
type provider struct{ proto.ProviderServer }

func (provider) GetProviderSchema(context.Context, *proto.GetProviderSchemaRequest) (*proto.GetProviderSchemaResponse, error) {
	return &proto.GetProviderSchemaResponse{
		Provider:        &proto.Schema{Block: &proto.SchemaBlock{}},
		ResourceSchemas: map[string]*proto.Schema{"widget_thing": thingSchema()},
	}, nil
}

func (provider) GetResourceIdentitySchemas(context.Context, *proto.GetResourceIdentitySchemasRequest) (*proto.GetResourceIdentitySchemasResponse, error) {
	return &proto.GetResourceIdentitySchemasResponse{}, nil
}

func (provider) GetFunctions(context.Context, *proto.GetFunctionsRequest) (*proto.GetFunctionsResponse, error) {
	return &proto.GetFunctionsResponse{}, nil
}

func (provider) ValidateProviderConfig(_ context.Context, r *proto.ValidateProviderConfigRequest) (*proto.ValidateProviderConfigResponse, error) {
	return &proto.ValidateProviderConfigResponse{PreparedConfig: r.Config}, nil
}

func (provider) ConfigureProvider(context.Context, *proto.ConfigureProviderRequest) (*proto.ConfigureProviderResponse, error) {
	return &proto.ConfigureProviderResponse{}, nil
}

func (provider) StopProvider(context.Context, *proto.StopProviderRequest) (*proto.StopProviderResponse, error) {
	stopping.Store(true)
	return &proto.StopProviderResponse{}, nil
}
