package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ovnlb/cmd/ovnlb/daemon"
)

func newReload(s *settings) *cobra.Command {
	return s.offerSocket(&cobra.Command{
		Use:   "reload",
		Short: "Make the daemon read its credentials and certificates again",
		Long: "Make the daemon read its credentials, certificates and web settings again, as SIGHUP does.\n" +
			"No request is interrupted. If the configuration is invalid, the daemon keeps its present one.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := s.connect()
			if err != nil {
				return err
			}
			var reloaded daemon.Reloaded
			if err := client.Post(cmd.Context(), "/v1/reload", struct{}{}, &reloaded); err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			fmt.Fprintln(out, "The daemon has read its credentials and certificates again.")
			if len(reloaded.Changed) > 0 {
				fmt.Fprintln(out, "Changed:", strings.Join(reloaded.Changed, ", "))
			}
			if len(reloaded.NeedRestart) > 0 {
				fmt.Fprintln(out, "Changed, but not used until a restart:", strings.Join(reloaded.NeedRestart, ", "))
			}
			if reloaded.Web.Problem != "" {
				return fmt.Errorf("the page and metrics cannot be served as configured: %s", reloaded.Web.Problem)
			}
			return nil
		},
	})
}
