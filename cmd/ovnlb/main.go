// Command ovnlb is an Octavia provider for OVN: the daemon, and the tools to look inside it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set by the linker.
var version = "devel"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRoot().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "ovnlb:", printableLines(err.Error()))
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "ovnlb",
		Short: "An Octavia provider for OVN",
		Long: "ovnlb turns Octavia's load balancers into OVN's, and reports their status back.\n" +
			"Run its commands as Octavia's user, on a host where octavia-driver-agent runs. Start with `ovnlb doctor`.",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	s := &settings{}
	s.register(root.PersistentFlags())
	root.AddCommand(newServe(s), newStatus(s), newExplain(s), newSync(s), newDoctor(s), newReload(s), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "ovnlb", version) },
	})
	root.AddCommand(newUsage(s), newExpiring(s), newMigrate(s))
	root.AddCommand(newPrepareRollback(s), newAgents(s), newHostAgent(), newCertificates())
	return root
}
