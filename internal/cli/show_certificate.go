package cli

import (
	"fmt"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

const (
	certificatePending  = apiv1.CertificateState_CERTIFICATE_STATE_PENDING
	certificateFailed   = apiv1.CertificateState_CERTIFICATE_STATE_FAILED
	certificateUnserved = apiv1.CertificateState_CERTIFICATE_STATE_UNSERVED

	// expiresSoon is when a certificate that nothing will renew gets attention.
	expiresSoon = 14 * 24 * time.Hour

	noHTTPS = "no live router takes HTTPS; start one with --https ADDR"
)

func validity(c *apiv1.Certificate, now time.Time) string {
	end := c.GetExpiresAt().AsTime()
	if end.Before(now) {
		return fmt.Sprintf("expired on %s (%s ago)", end.Format(time.DateOnly), age(now.Sub(end)))
	}
	return fmt.Sprintf("valid until %s (%s)", end.Format(time.DateOnly), age(end.Sub(now)))
}

// failedOrderLine says what a host is served with after its order has failed, and when the next order comes.
func failedOrderLine(c *apiv1.Certificate, now time.Time) screen.Line {
	text := "  Meanwhile plain HTTP is not redirected."
	if c.GetExpiresAt() != nil {
		text = "  Meanwhile it keeps its last one, " + validity(c, now) + "."
	}
	if c.GetOrderAt() != nil {
		text += fmt.Sprintf(" The order is tried again in %s, or at the next apply if the CA's limits allow.",
			age(c.GetOrderAt().AsTime().Sub(now)))
	}
	return plainLine(text)
}

func certificateLines(all []*apiv1.Certificate, now time.Time) []screen.Line {
	var lines []screen.Line
	for _, c := range all {
		line := screen.Line{plain(c.GetHost() + ": "), stateSpan(enumWord(c.GetState()))}
		if c.GetExpiresAt() != nil {
			style := screen.Plain
			if c.GetOrderAt() == nil && c.GetExpiresAt().AsTime().Sub(now) < expiresSoon {
				style = screen.Yellow
			}
			line = append(line, plain(", "), style.Text(validity(c, now)), plain(", issued by "+c.GetIssuer()))
		}
		if c.GetOrderAt() != nil {
			line = append(line, plain("; next order in "+age(c.GetOrderAt().AsTime().Sub(now))))
		}
		lines = append(lines, line)
		if c.GetState() == certificateUnserved {
			lines = append(lines, warningLine("  "+noHTTPS))
		}
		if c.GetWaiting() != "" {
			lines = append(lines, warningLine("  waiting for "+c.GetWaiting()))
		}
		if c.GetProblem() != "" {
			lines = append(lines, warningLine("  "+c.GetProblem()))
		}
	}
	return lines
}
