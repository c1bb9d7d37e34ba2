package model

import "strings"

// CutReason bounds a reason that a client gave to 1 KiB, and marks one that reaches that.
func CutReason(reason string) string {
	const most, mark = 1024, "(truncated)"
	if len(reason) < most {
		return reason
	}
	return strings.ToValidUTF8(reason[:most-len(mark)], "") + mark
}
