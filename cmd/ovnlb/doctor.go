package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"ovnlb/cmd/ovnlb/doctor"
)

func newDoctor(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the configuration and everything that the daemon needs",
		Long:  "Check the configuration and everything that the daemon needs. It changes nothing. Run it as Octavia's user.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out, failures := cmd.OutOrStdout(), 0
			for finding := range doctor.Examine(cmd.Context(), s.sources) {
				fmt.Fprintf(out, "%-4s  %s: %s\n", finding.Level, finding.Subject, printable(finding.Text))
				if finding.Remedy != "" {
					fmt.Fprintf(out, "      -> %s\n", finding.Remedy)
				}
				if finding.Level == doctor.Fail {
					failures++
				}
			}
			if failures > 0 {
				return fmt.Errorf("%d of the checks failed", failures)
			}
			return nil
		},
	}
}
