// Command widget is a small real provider, acme/widget, for the tests and the
// demo. Its resources exist only in state:
//
//	resource "widget_thing" "example" { # widget_relic is the same, and either can be moved to the other
//	  name = "a"     # a change replaces it; the name "crash" makes validation panic
//	  size = 1       # optional; changes in place
//	  hold = "/file" # optional; apply makes "/file.waiting", then waits for "/file"
//	}                # id is the name, known after apply
//
// A held apply that is asked to stop makes "/file.stopping", and goes on waiting.
// A test that signals the client must see that before it makes "/file": OpenTofu
// 1.11 can empty a local state if it takes a signal just as an apply ends.
//
// It also has a data source that describes its process (process.go), a function
// and an ephemeral resource (extras.go). Words in its package's NOTICE.txt make
// it imitate other providers:
//
//	large   its schema has many more types, and takes over half a megabyte
//	old     it speaks protocol 5, and works only once it has been asked for its schema
//
// If WIDGET_LOG names a file, each process adds a line there for each event.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"
	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
	"github.com/hashicorp/terraform-plugin-mux/tf6to5server"
)

const address = "example.test/acme/widget"

func main() {
	notice, _ := os.ReadFile(filepath.Join(filepath.Dir(os.Args[0]), "NOTICE.txt"))
	words := strings.Fields(string(notice))
	p := &provider{large: slices.Contains(words, "large"), old: slices.Contains(words, "old")}
	parent, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", os.Getppid()))
	record("started by " + filepath.Base(parent))
	if err := serve(p); err != nil {
		log.Fatal(err)
	}
}

func serve(p *provider) error {
	server := func() proto.ProviderServer { return p }
	if !p.old {
		return tf6server.Serve(address, server)
	}
	downgraded, err := tf6to5server.DowngradeServer(context.Background(), server)
	if err != nil {
		return err
	}
	p.askedForSchema.Store(false) // It was the downgrade that asked.
	return tf5server.Serve(address, func() tfprotov5.ProviderServer { return downgraded })
}

// record adds a line such as "1234 configured" to the file in WIDGET_LOG.
func record(event string) {
	if file, err := os.OpenFile(os.Getenv("WIDGET_LOG"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
		defer file.Close()
		fmt.Fprintln(file, os.Getpid(), event)
	}
}
