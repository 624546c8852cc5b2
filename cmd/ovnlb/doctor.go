package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"ovnlb/cmd/ovnlb/doctor"
)

func newDoctor(s *settings) *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the configuration, the services that ovnlb needs, and the running daemon",
		Long: "Check the configuration, the services that ovnlb needs, and the running daemon. It changes nothing.\n" +
			"Run it as Octavia's user. It exits with 1 if a check fails. A daemon that is down or in trouble is\n" +
			"only a warning, so that a file can be checked before a start. For monitoring, use --strict.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out, count := cmd.OutOrStdout(), map[doctor.Level]int{}
			for finding := range doctor.Examine(cmd.Context(), s.sources, version) {
				fmt.Fprintf(out, "%-4s  %s: %s\n", finding.Level, finding.Subject, printable(finding.Text))
				if finding.Remedy != "" {
					fmt.Fprintf(out, "      -> %s\n", finding.Remedy)
				}
				count[finding.Level]++
			}
			switch {
			case count[doctor.Fail] > 0:
				return fmt.Errorf("%d of the checks failed", count[doctor.Fail])
			case strict && count[doctor.Warn] > 0:
				return fmt.Errorf("%d of the checks gave a warning", count[doctor.Warn])
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 on a warning too")
	return cmd
}
