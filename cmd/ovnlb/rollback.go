package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ovnlb/cmd/ovnlb/daemon"
	"ovnlb/ovn"
	"ovnlb/ovn/lb"
)

func newPrepareRollback(s *settings) *cobra.Command {
	var cancel bool
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "prepare-rollback",
		Short: "Remove the auxiliary rows, which ovn-octavia-provider would leave behind",
		Long: "Remove the auxiliary Load_Balancer rows, which ovn-octavia-provider would leave behind, and name\n" +
			"the load balancers that would behave differently under it. No daemon makes new rows until --cancel,\n" +
			"so run that when you upgrade again.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := s.load()
			if err != nil {
				return err
			}
			ctx, hangUp := context.WithCancel(cmd.Context())
			defer hangUp()
			rollback, err := ovn.OpenRollback(ctx, daemon.Connection(cfg, cfg.Northbound))
			if err != nil {
				return fmt.Errorf("[ovn] ovn_nb_connection: %w", err)
			}
			if cancel {
				return cancelRollback(cmd.OutOrStdout(), rollback)
			}
			return prepareRollback(ctx, cmd.OutOrStdout(), rollback, wait)
		},
	}
	cmd.Flags().BoolVar(&cancel, "cancel", false, "let the daemons make auxiliary rows again")
	cmd.Flags().DurationVar(&wait, "wait", 10*time.Second, "how long to wait for a daemon before deleting the rows")
	return cmd
}

func cancelRollback(out io.Writer, rollback ovn.Rollback) error {
	if err := rollback.Cancel(); err != nil {
		return err
	}
	fmt.Fprintln(out, "The daemons make auxiliary rows again.")
	return nil
}

func prepareRollback(ctx context.Context, out io.Writer, rollback ovn.Rollback, wait time.Duration) error {
	deleted, err := rollback.Prepare(ctx, wait)
	if err != nil {
		return err
	}
	for _, name := range deleted {
		fmt.Fprintln(out, "deleted", printable(name))
	}
	if len(deleted) > 0 {
		fmt.Fprintln(out, "No daemon removed these rows, so their load balancers may lack members or health checks.")
		fmt.Fprintln(out, "ovnlb repairs that by itself. Under ovn-octavia-provider, run octavia-ovn-db-sync-util.")
	}
	fmt.Fprintln(out, "No auxiliary row is left. When you upgrade again, run `ovnlb prepare-rollback --cancel`.")
	return nameDifferences(out, rollback)
}

func nameDifferences(out io.Writer, rollback ovn.Rollback) error {
	intents, err := rollback.Intents()
	heading := "These load balancers would behave differently under ovn-octavia-provider, because of:\n"
	for _, wanted := range intents {
		if settings := lb.BeyondTheIncumbent(wanted); len(settings) > 0 {
			fmt.Fprintf(out, "%s  %s %s: %s\n", heading, wanted.ID, printable(wanted.Name), strings.Join(settings, ", "))
			heading = ""
		}
	}
	return err
}
