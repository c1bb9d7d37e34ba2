package model

import "strings"

// CutReason truncates a reason that a client gave to 1 KiB, and says so at its end.
func CutReason(reason string) string {
	const most, mark = 1024, "(truncated)"
	if len(reason) < most {
		return reason
	}
	return strings.ToValidUTF8(reason[:most-len(mark)], "") + mark
}
