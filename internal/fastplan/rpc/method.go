package rpc

import (
	"fmt"
	"path"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// Protocol is a major version of the provider protocol: 5 or 6.
type Protocol int

// SchemaMethod is the method that returns a provider's schema.
func (p Protocol) SchemaMethod() Method {
	if p == 5 {
		return "/tfplugin5.Provider/GetSchema"
	}
	return Method(fmt.Sprintf("/tfplugin%d.Provider/GetProviderSchema", p))
}

// Method is the full name of a gRPC method, such as "/tfplugin6.Provider/ReadResource".
type Method string

// Name is the method without its service, such as "ReadResource".
func (m Method) Name() string { return path.Base(string(m)) }

// Kind says what a method needs from the process that answers it.
type Kind int

// The kinds of method.
const (
	// Unexpected is a method that a plan is not known to call.
	Unexpected Kind = iota
	// Plumbing is a stream of go-plugin's own, which the client opens and never uses.
	Plumbing
	// Schema returns the provider's schema.
	Schema
	// IdentitySchemas returns the schemas of its resources' identities.
	IdentitySchemas
	// ValidateProvider checks a provider block.
	ValidateProvider
	// Unconfigured is any other method that works before the provider is configured.
	Unconfigured
	// Configured configures the provider, or depends on its configuration.
	Configured
	// Stop asks the provider to abandon its work.
	Stop
)

// method describes a method: its kind, and the fields of its request that name a type.
type method struct {
	kind       Kind
	typeFields []protowire.Number
}

// firstField is where most requests have their type's name.
var firstField = []protowire.Number{1}

// methods is keyed by name. Where the protocols differ, it has both names.
var methods = map[string]method{
	"GetSchema":                       {kind: Schema},
	"GetProviderSchema":               {kind: Schema},
	"GetResourceIdentitySchemas":      {kind: IdentitySchemas},
	"PrepareProviderConfig":           {kind: ValidateProvider},
	"ValidateProviderConfig":          {kind: ValidateProvider},
	"GetMetadata":                     {kind: Unconfigured},
	"GetFunctions":                    {kind: Unconfigured},
	"CallFunction":                    {kind: Unconfigured},
	"ValidateResourceTypeConfig":      {Unconfigured, firstField},
	"ValidateResourceConfig":          {Unconfigured, firstField},
	"ValidateDataSourceConfig":        {Unconfigured, firstField},
	"ValidateDataResourceConfig":      {Unconfigured, firstField},
	"ValidateEphemeralResourceConfig": {kind: Unconfigured},
	"ValidateActionConfig":            {kind: Unconfigured},
	"Configure":                       {kind: Configured},
	"ConfigureProvider":               {kind: Configured},
	"UpgradeResourceState":            {Configured, firstField},
	"UpgradeResourceIdentity":         {Configured, firstField},
	"ReadResource":                    {Configured, firstField},
	"PlanResourceChange":              {Configured, firstField},
	"ImportResourceState":             {Configured, firstField},
	"GenerateResourceConfig":          {Configured, firstField},
	"MoveResourceState":               {Configured, []protowire.Number{2, 5}},
	"ReadDataSource":                  {Configured, firstField},
	"OpenEphemeralResource":           {kind: Configured},
	"RenewEphemeralResource":          {kind: Configured},
	"CloseEphemeralResource":          {kind: Configured},
	"PlanAction":                      {kind: Configured},
	"Stop":                            {kind: Stop},
	"StopProvider":                    {kind: Stop},
}

// Kind classifies the method. ApplyResourceChange is Unexpected on purpose: no
// provider may change anything behind tfcache.
func (m Method) Kind() Kind {
	if strings.HasPrefix(string(m), "/plugin.") {
		return Plumbing
	}
	return methods[m.Name()].kind
}

// Releases reports whether the method gives back something that a provider holds.
func (m Method) Releases() bool { return m.Kind() == Stop || m.Name() == "CloseEphemeralResource" }

// Acquires reports whether the method takes something that only its reply lets the client give back.
func (m Method) Acquires() bool { return m.Name() == "OpenEphemeralResource" }

// Closing returns the call that closes the ephemeral resource which this call has opened, if it has.
func (m Method) Closing(request, reply Message) (_ Method, _ Message, opened bool) {
	const result, private = 3, 4 // These are fields of the reply.
	if !m.Acquires() || reply.Get(result) == nil {
		return "", nil, false
	}
	return Method(path.Dir(string(m)) + "/CloseEphemeralResource"), Message{}.With(1, request.Get(1)).With(2, reply.Get(private)), true
}

// TypesInRequest returns the resource and data source types that a request names.
func (m Method) TypesInRequest(request Message) (types []string) {
	for _, number := range methods[m.Name()].typeFields {
		types = append(types, string(request.Get(number)))
	}
	return types
}

// TypesInReply returns the types that a reply names. Only an import does that:
// it may find resources of other types than the one that was asked for.
func (m Method) TypesInReply(reply Message) (types []string) {
	if m.Name() == "ImportResourceState" {
		for _, imported := range reply.All(1) {
			types = append(types, string(imported.Get(1)))
		}
	}
	return types
}

// HasDiagnostics reports whether the reply to a Schema or IdentitySchemas method holds any.
func (m Method) HasDiagnostics(reply Message) bool {
	if m.Kind() == Schema {
		return len(reply.All(4)) > 0
	}
	return len(reply.All(2)) > 0
}
