package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"ovnlb/actors/inspect"
)

const day = 24 * time.Hour

func newExpiring(s *settings) *cobra.Command {
	var asJSON, all bool
	var days int
	cmd := &cobra.Command{
		Use:   "expiring",
		Short: "List the tenants' certificates that have expired, or will soon",
		Long: "List the certificates, authorities and CRLs of listeners and pools that have expired, or will soon.\n" +
			"One that no live proxy has told of is listed too, as unknown.",
		Example: "  ovnlb expiring\n  ovnlb expiring --days 60",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if days < 0 || days > 36500 {
				return errors.New("--days must be between 0 and 36500")
			}
			daemon, err := s.connect()
			if err != nil {
				return err
			}
			var list inspect.Certificates
			err = daemon.Get(cmd.Context(), "/v1/certificates", &list)
			inUse, limit := len(list.Certificates), time.Now().AddDate(0, 0, days)
			list.Certificates = slices.DeleteFunc(list.Certificates, func(c inspect.OwnedCertificate) bool { return !all && c.Expires.After(limit) })
			return show(cmd.OutOrStdout(), list, err, asJSON, func(out io.Writer, list inspect.Certificates) {
				if printCertificates(out, list); len(list.Certificates) == 0 {
					fmt.Fprintf(out, "Of %s in use, none expires within %s.\n", counted(inUse, "certificate"), counted(days, "day"))
				}
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&all, "all", false, "list every certificate")
	cmd.Flags().IntVar(&days, "days", int(inspect.ExpiryWarning/day), "how many days ahead to look")
	return s.offerSocket(cmd)
}

func printCertificates(out io.Writer, list inspect.Certificates) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	heading := "EXPIRES\tSTATE\tPROJECT\tLOAD-BALANCER\tNAME\tUSED-BY\tAS\tFOR\n"
	for _, c := range list.Certificates {
		expires := "-"
		if !c.Expires.IsZero() {
			expires = clock(c.Expires)
		}
		fmt.Fprintf(table, "%s%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", heading, expires, c.Validity, cmp.Or(printable(c.ProjectID), "-"),
			c.LoadBalancerID, cmp.Or(printable(c.Name), "-"), c.UserID, c.Role, cmp.Or(printable(namesOf(c.Certificate)), "-"))
		heading = ""
	}
}

func namesOf(c inspect.Certificate) string {
	const shown = 5
	if len(c.Names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(c.Names[:shown], ", "), len(c.Names)-shown)
	}
	return strings.Join(c.Names, ", ")
}

func describeCertificate(c inspect.Certificate) string {
	switch c.Validity {
	case inspect.Unread:
		return c.Role + ": its names and expiry are unknown, because no live proxy has read it"
	case inspect.Expired:
		return fmt.Sprintf("%s for %s: EXPIRED at %s", c.Role, namesOf(c), clock(c.Expires))
	case inspect.Expiring:
		return fmt.Sprintf("%s for %s: EXPIRES SOON, at %s", c.Role, namesOf(c), clock(c.Expires))
	default:
		return fmt.Sprintf("%s for %s: expires at %s", c.Role, namesOf(c), clock(c.Expires))
	}
}
