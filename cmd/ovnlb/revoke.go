package main

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"ovnlb/actors/agents"
	"ovnlb/messages"
)

func newRevoke(s *settings) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "revoke HOST",
		Short: "Shut a host out at once, with every certificate that has been made for it",
		Long: "Shut a host out at once. Every daemon closes its connection and refuses its certificates, and its ports are\n" +
			"deleted, which cuts its proxies' connections. To let it back in, give it a new certificate and undrain it.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var state agents.State
			daemon, err := s.connect()
			if err == nil {
				err = daemon.Get(cmd.Context(), "/v1/agents", &state)
			}
			if err != nil {
				return err
			}
			if !force && !slices.ContainsFunc(state.Agents, func(a agents.Agent) bool { return a.Host == args[0] }) {
				return fmt.Errorf("no agent on %.80q is connected or has work: check the name with `ovnlb agents`, or add --force", args[0])
			}
			if err := maintain(cmd.Context(), daemon, url.PathEscape(args[0])+"/revoke", messages.RetireGrace, &struct{}{}); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is shut out. Its proxies had their tenants' keys, so have those replaced.\n", args[0])
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "revoke a name that the daemon does not know at present")
	return s.offerSocket(cmd)
}
