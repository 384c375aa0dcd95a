package main

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// longestHold ends a wait that a failed test never releases.
const longestHold = 2 * time.Minute

// thingSchema has one more attribute, extra, if WIDGET_EXTRA is set or the
// provider's folder has a file called widget-extra.
func thingSchema() *proto.Schema {
	schema := schemaOf(
		&proto.SchemaAttribute{Name: "hold", Type: tftypes.String, Optional: true},
		&proto.SchemaAttribute{Name: "id", Type: tftypes.String, Computed: true},
		&proto.SchemaAttribute{Name: "name", Type: tftypes.String, Required: true},
		&proto.SchemaAttribute{Name: "size", Type: tftypes.Number, Optional: true},
	)
	if _, err := os.Stat("widget-extra"); err == nil || os.Getenv("WIDGET_EXTRA") != "" {
		schema.Block.Attributes = append(schema.Block.Attributes, &proto.SchemaAttribute{Name: "extra", Type: tftypes.String, Optional: true})
	}
	return schema
}

func (*provider) ValidateResourceConfig(_ context.Context, r *proto.ValidateResourceConfigRequest) (*proto.ValidateResourceConfigResponse, error) {
	config, err := decode(r.Config, thingSchema())
	if config.text("name") == "crash" {
		panic("a thing is named crash")
	}
	return &proto.ValidateResourceConfigResponse{}, err
}

func (*provider) MoveResourceState(_ context.Context, r *proto.MoveResourceStateRequest) (*proto.MoveResourceStateResponse, error) {
	return &proto.MoveResourceStateResponse{TargetState: &proto.DynamicValue{JSON: r.SourceState.JSON}}, nil
}

func (*provider) UpgradeResourceState(_ context.Context, r *proto.UpgradeResourceStateRequest) (*proto.UpgradeResourceStateResponse, error) {
	return &proto.UpgradeResourceStateResponse{UpgradedState: &proto.DynamicValue{JSON: r.RawState.JSON}}, nil
}

func (*provider) ReadResource(_ context.Context, r *proto.ReadResourceRequest) (*proto.ReadResourceResponse, error) {
	return &proto.ReadResourceResponse{NewState: r.CurrentState}, nil
}

func (*provider) ImportResourceState(_ context.Context, r *proto.ImportResourceStateRequest) (*proto.ImportResourceStateResponse, error) {
	state, err := object{"id": stringValue(r.ID), "name": stringValue(r.ID)}.encode(thingSchema())
	return &proto.ImportResourceStateResponse{ImportedResources: []*proto.ImportedResource{{TypeName: r.TypeName, State: state}}}, err
}

func (*provider) PlanResourceChange(_ context.Context, r *proto.PlanResourceChangeRequest) (*proto.PlanResourceChangeResponse, error) {
	prior, priorErr := decode(r.PriorState, thingSchema())
	next, err := decode(r.ProposedNewState, thingSchema())
	plan := &proto.PlanResourceChangeResponse{PlannedState: r.ProposedNewState}
	if err = errors.Join(priorErr, err); err != nil || len(next) == 0 {
		return plan, err
	}
	if len(prior) > 0 {
		if next["name"].Equal(prior["name"]) {
			return plan, nil
		}
		plan.RequiresReplace = []*tftypes.AttributePath{tftypes.NewAttributePath().WithAttributeName("name")}
	}
	next["id"] = tftypes.NewValue(tftypes.String, tftypes.UnknownValue)
	plan.PlannedState, err = next.encode(thingSchema())
	return plan, err
}

func (*provider) ApplyResourceChange(_ context.Context, r *proto.ApplyResourceChangeRequest) (*proto.ApplyResourceChangeResponse, error) {
	next, err := decode(r.PlannedState, thingSchema())
	if err != nil || len(next) == 0 {
		return &proto.ApplyResourceChangeResponse{NewState: r.PlannedState}, err
	}
	if err := waitFor(next.text("hold")); err != nil {
		return nil, err
	}
	next["id"] = next["name"]
	state, err := next.encode(thingSchema())
	return &proto.ApplyResourceChangeResponse{NewState: state}, err
}

// stopping is set once the client has asked the provider to stop.
var stopping atomic.Bool

// waitFor outlasts a request to stop, as a cloud call in progress would. Given no
// file, it returns at once.
func waitFor(file string) error {
	if file == "" {
		return nil
	}
	if err := os.WriteFile(file+".waiting", nil, 0o644); err != nil {
		return err
	}
	for deadline := time.Now().Add(longestHold); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(file); err == nil {
			return nil
		}
		if stopping.Load() {
			if err := os.WriteFile(file+".stopping", nil, 0o644); err != nil {
				return err
			}
		}
	}
	return errors.New(file + " never appeared")
}
