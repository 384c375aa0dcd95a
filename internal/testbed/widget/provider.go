package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// provider answers what a client asks of it. The embedded interface stands for
// the methods that its schema gives no cause to call.
type provider struct {
	proto.ProviderServer
	large, old bool

	askedForSchema atomic.Bool
	validated      atomic.Pointer[string] // the region in the provider block that was checked last
	region         atomic.Pointer[string] // nil until it is configured
}

func schemaOf(attributes ...*proto.SchemaAttribute) *proto.Schema {
	return &proto.Schema{Block: &proto.SchemaBlock{Attributes: attributes}}
}

func providerSchema() *proto.Schema {
	return schemaOf(&proto.SchemaAttribute{Name: "region", Type: tftypes.String, Optional: true})
}

func (p *provider) GetProviderSchema(context.Context, *proto.GetProviderSchemaRequest) (*proto.GetProviderSchemaResponse, error) {
	record("asked for its schema")
	p.askedForSchema.Store(true)
	reply := &proto.GetProviderSchemaResponse{
		ServerCapabilities:       &proto.ServerCapabilities{GetProviderSchemaOptional: !p.old, MoveResourceState: true},
		Provider:                 providerSchema(),
		ResourceSchemas:          map[string]*proto.Schema{"widget_thing": thingSchema(), "widget_relic": thingSchema()},
		DataSourceSchemas:        map[string]*proto.Schema{"widget_process": processSchema()},
		EphemeralResourceSchemas: map[string]*proto.Schema{"widget_secret": secretSchema()},
		Functions:                functions(),
	}
	for n := 0; p.large && n < 40; n++ {
		filler := thingSchema()
		filler.Block.Description = strings.Repeat("filler ", 2000)
		reply.ResourceSchemas[fmt.Sprint("widget_filler", n)] = filler
	}
	if warning := os.Getenv("WIDGET_SCHEMA_WARNING"); warning != "" {
		reply.Diagnostics = []*proto.Diagnostic{{Severity: proto.DiagnosticSeverityWarning, Summary: warning}}
	}
	return reply, nil
}

func (*provider) GetResourceIdentitySchemas(context.Context, *proto.GetResourceIdentitySchemasRequest) (*proto.GetResourceIdentitySchemasResponse, error) {
	return &proto.GetResourceIdentitySchemasResponse{}, nil
}

func regionIn(config *proto.DynamicValue) (string, error) {
	block, err := decode(config, providerSchema())
	return block.text("region"), err
}

func (p *provider) ValidateProviderConfig(_ context.Context, r *proto.ValidateProviderConfigRequest) (*proto.ValidateProviderConfigResponse, error) {
	region, err := regionIn(r.Config)
	p.validated.Store(&region)
	return &proto.ValidateProviderConfigResponse{PreparedConfig: r.Config}, err
}

// ConfigureProvider insists on all that a client promises a provider.
func (p *provider) ConfigureProvider(_ context.Context, r *proto.ConfigureProviderRequest) (*proto.ConfigureProviderResponse, error) {
	record("configured")
	region, err := regionIn(r.Config)
	switch validated := p.validated.Load(); {
	case err != nil:
	case p.old && !p.askedForSchema.Load():
		err = errors.New("this process was not asked for its schema")
	case validated == nil || *validated != region:
		err = errors.New("this process did not check this provider block last")
	case !p.region.CompareAndSwap(nil, &region):
		err = errors.New("this process is configured already")
	case region == "nowhere":
		return &proto.ConfigureProviderResponse{Diagnostics: []*proto.Diagnostic{{Severity: proto.DiagnosticSeverityError, Summary: "No such region"}}}, nil
	}
	return &proto.ConfigureProviderResponse{}, err
}

func (*provider) StopProvider(context.Context, *proto.StopProviderRequest) (*proto.StopProviderResponse, error) {
	stopping.Store(true)
	return &proto.StopProviderResponse{}, nil
}
