package main

import (
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"ovnlb/messages"
)

func newRevoke(s *settings) *cobra.Command {
	return s.offerSocket(&cobra.Command{
		Use:   "revoke HOST",
		Short: "Shut a host out at once, with every certificate that has been made for it",
		Long: "Shut a host out at once. Every daemon closes its connection and refuses its certificates, and its ports are\n" +
			"deleted, which cuts its proxies' connections. To let it back in, give it a new certificate and undrain it.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var answer struct {
				Known bool `json:"known"`
			}
			daemon, err := s.connect()
			if err == nil {
				err = maintain(cmd.Context(), daemon, url.PathEscape(args[0])+"/revoke", messages.RetireGrace, &answer)
			}
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is shut out. Its proxies had their tenants' keys, so have those replaced.\n", args[0])
			if !answer.Known {
				fmt.Fprintln(cmd.OutOrStdout(), "No agent of that name was connected or had work. Check the name with `ovnlb agents`.")
			}
			return nil
		},
	})
}
