package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"ovnlb/channel"
)

func newCertificates() *cobra.Command {
	return &cobra.Command{
		Use:   "certificates DIRECTORY HOST...",
		Short: "Make the certificates with which daemons and host agents know each other",
		Long: "Make an authority, " + channel.DaemonFile + " for all daemons, and " + channel.AgentFile("HOST") +
			" for each host agent.\nName each host as `openstack network agent list` does. " +
			"Files that exist are kept, so run it again to add a host.",
		Example: "  ovnlb certificates ovnlb-pki network1 network2",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			written, err := channel.Issue(arguments[0], arguments[1:])
			for _, path := range written {
				fmt.Fprintln(cmd.OutOrStdout(), "wrote", path)
			}
			return err
		},
	}
}
