package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// processSchema is that of a data source which describes the process that reads it:
//
//	data "widget_process" "example" {
//	  hold  = "/file" # optional; the read waits as a held apply does
//	  crash = "text"  # optional; the read panics with this text
//	}                 # region is the provider block's; dir and env are the process's
//
// Of the environment, env has only TF_REATTACH_PROVIDERS and what starts with WIDGET_ or AWS_EC2_.
func processSchema() *proto.Schema {
	return schemaOf(
		&proto.SchemaAttribute{Name: "crash", Type: tftypes.String, Optional: true},
		&proto.SchemaAttribute{Name: "dir", Type: tftypes.String, Computed: true},
		&proto.SchemaAttribute{Name: "env", Type: tftypes.String, Computed: true},
		&proto.SchemaAttribute{Name: "hold", Type: tftypes.String, Optional: true},
		&proto.SchemaAttribute{Name: "region", Type: tftypes.String, Computed: true},
	)
}

func (*provider) ValidateDataResourceConfig(context.Context, *proto.ValidateDataResourceConfigRequest) (*proto.ValidateDataResourceConfigResponse, error) {
	return &proto.ValidateDataResourceConfigResponse{}, nil
}

func (p *provider) ReadDataSource(_ context.Context, r *proto.ReadDataSourceRequest) (*proto.ReadDataSourceResponse, error) {
	read, err := decode(r.Config, processSchema())
	dir, dirErr := os.Getwd()
	if err = errors.Join(err, dirErr, waitFor(read.text("hold"))); err != nil {
		return nil, err
	}
	if text := read.text("crash"); text != "" {
		panic(text)
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !strings.HasPrefix(entry, "WIDGET_") && !strings.HasPrefix(entry, "TF_REATTACH_PROVIDERS=") && !strings.HasPrefix(entry, "AWS_EC2_")
	})
	slices.Sort(env)
	read["region"], read["dir"], read["env"] = stringValue(*p.region.Load()), stringValue(dir), stringValue(strings.Join(env, "\n"))
	state, err := read.encode(processSchema())
	return &proto.ReadDataSourceResponse{State: state}, err
}
