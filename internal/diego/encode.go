package diego

import (
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Actual LRPs and their slots are encoded by hand, since they come by the ten thousand and the runtime walks each
// twice, and its map by reflection. vtprotobuf does not take this schema's edition. Tests hold this to the schema.

// scratchBytes is room on the stack for most slots.
const scratchBytes = 1024

// Listed is what AppendListed gives for each of the slot's records.
func (x *Slot) Listed() []byte {
	b := make([]byte, 0, scratchBytes)
	for _, actual := range [...]*ActualLRP{x.Ordinary, x.Evacuating, x.Suspect} {
		b = actual.AppendListed(b)
	}
	return append([]byte(nil), b...)
}

// AppendListed adds the record to an encoded ActualLRPsResponse or ActualLRPsByProcessGuidsResponse.
func (x *ActualLRP) AppendListed(b []byte) []byte { return x.appendAsField(b, 2) }

// Marshal is proto.Marshal, but never nil without an error. The rare slots are left to that.
func (x *Slot) Marshal() ([]byte, error) {
	if x.LastCrash != nil || x.ExtraIn != "" || !utf8.ValidString(x.ProcessGuid) {
		return proto.Marshal(x)
	}
	b := appendText(make([]byte, 0, scratchBytes), 1, x.ProcessGuid)
	b = appendNumber(b, 2, x.Index)
	b = x.Ordinary.appendAsField(b, 3)
	b = x.Evacuating.appendAsField(b, 4)
	b = x.Suspect.appendAsField(b, 5)
	b = appendNumber(b, 6, protowire.EncodeBool(x.Retired))
	b = appendNumber(b, 8, x.Due)
	return append([]byte{}, b...), nil
}

func (x *ActualLRP) appendAsField(b []byte, number protowire.Number) []byte {
	if x == nil {
		return b
	}
	b, start := openField(b, number)
	if key := x.ActualLrpKey; key != nil {
		b = key.appendAsField(b, 1)
	}
	if key := x.ActualLrpInstanceKey; key != nil {
		b = appendPair(b, 2, key.InstanceGuid, key.CellId)
	}
	if info := x.ActualLrpNetInfo; info != nil {
		b = info.appendAsField(b, 3)
	}
	b = appendNumber(b, 4, x.CrashCount)
	b = appendText(b, 5, x.CrashReason)
	b = appendText(b, 6, x.State)
	b = appendText(b, 7, x.PlacementError)
	b = appendNumber(b, 8, x.Since)
	if tag := x.ModificationTag; tag != nil {
		b = tag.appendAsField(b, 9)
	}
	b = appendNumber(b, 10, x.Presence)
	for _, route := range x.ActualLrpInternalRoutes {
		b = appendPair(b, 11, route.GetHostname(), "")
	}
	for name, value := range x.MetricTags {
		b = appendEntry(b, 12, name, value)
	}
	if x.Routable != nil {
		b = protowire.AppendVarint(appendTag(b, 13, protowire.VarintType), protowire.EncodeBool(*x.Routable))
	}
	b = appendText(b, 14, x.AvailabilityZone)
	return closeField(b, start)
}

func (x *ActualLRPKey) appendAsField(b []byte, number protowire.Number) []byte {
	b, start := openField(b, number)
	b = appendText(b, 1, x.ProcessGuid)
	b = appendNumber(b, 2, x.Index)
	b = appendText(b, 3, x.Domain)
	return closeField(b, start)
}

func (x *ActualLRPNetInfo) appendAsField(b []byte, number protowire.Number) []byte {
	b, start := openField(b, number)
	b = appendText(b, 1, x.Address)
	for _, mapping := range x.Ports {
		b = mapping.appendAsField(b, 2)
	}
	b = appendText(b, 3, x.InstanceAddress)
	b = appendNumber(b, 4, x.PreferredAddress)
	b = appendText(b, 5, x.InstanceIpv6Address)
	return closeField(b, start)
}

func (x *PortMapping) appendAsField(b []byte, number protowire.Number) []byte {
	b, start := openField(b, number)
	b = appendNumber(b, 1, x.GetContainerPort())
	b = appendNumber(b, 2, x.GetHostPort())
	b = appendNumber(b, 3, x.GetContainerTlsProxyPort())
	b = appendNumber(b, 4, x.GetHostTlsProxyPort())
	return closeField(b, start)
}

func (x *ModificationTag) appendAsField(b []byte, number protowire.Number) []byte {
	b, start := openField(b, number)
	b = appendText(b, 1, x.Epoch)
	b = appendNumber(b, 2, x.Index)
	return closeField(b, start)
}

// appendPair appends a message whose fields 1 and 2 are strings.
func appendPair(b []byte, number protowire.Number, first, second string) []byte {
	b, start := openField(b, number)
	return closeField(appendText(appendText(b, 1, first), 2, second), start)
}

// appendEntry appends an entry of a map, which has its key and its value even if they are empty.
func appendEntry(b []byte, number protowire.Number, key, value string) []byte {
	b, start := openField(b, number)
	b = protowire.AppendString(appendTag(b, 1, protowire.BytesType), key)
	b = protowire.AppendString(appendTag(b, 2, protowire.BytesType), value)
	return closeField(b, start)
}

func appendText(b []byte, number protowire.Number, text string) []byte {
	if text == "" {
		return b
	}
	return append(binary.AppendUvarint(appendTag(b, number, protowire.BytesType), uint64(len(text))), text...)
}

func appendNumber[N ~int32 | int64 | uint32 | uint64](b []byte, number protowire.Number, n N) []byte {
	if n == 0 {
		return b
	}
	return binary.AppendUvarint(appendTag(b, number, protowire.VarintType), uint64(n))
}

// appendTag is protowire's, in a form that is inlined.
func appendTag(b []byte, number protowire.Number, kind protowire.Type) []byte {
	return binary.AppendUvarint(b, protowire.EncodeTag(number, kind))
}

// openField begins a message, with one byte left for its length, and says where its own fields start.
func openField(b []byte, number protowire.Number) (_ []byte, start int) {
	b = append(appendTag(b, number, protowire.BytesType), 0)
	return b, len(b)
}

// closeField fills in the length, and makes room if that takes more than the one byte.
func closeField(b []byte, start int) []byte {
	length := uint64(len(b) - start)
	if length < 0x80 {
		b[start-1] = byte(length)
		return b
	}
	var room [binary.MaxVarintLen64]byte
	return slices.Replace(b, start-1, start, binary.AppendUvarint(room[:0], length)...)
}
