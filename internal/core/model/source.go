package model

import "regexp"

// Limits on a source.
const (
	// MaxSourceBytes bounds its files together, before compression.
	MaxSourceBytes = 2 << 30
	// MaxSourceEntries bounds its files, folders and links.
	MaxSourceEntries = 250_000
	// MaxArchiveBytes bounds its tar archive, which also has a header and padding for each entry.
	MaxArchiveBytes = MaxSourceBytes + MaxSourceEntries*(4<<10)
)

var digestForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

// IsDigest reports whether text is a SHA-256 as a source has it.
func IsDigest(text string) bool { return digestForm.MatchString(text) }

// Short is as much of the digest as tells sources apart in a message.
func (s *Source) Short() string { return s.GetDigest()[:min(len(s.GetDigest()), 12)] }

// ValidateSource accepts what an archive could be.
func ValidateSource(s *Source) error {
	switch {
	case !IsDigest(s.GetDigest()):
		return invalid("give 64 digits of lower-case hex", "%s is not a SHA-256", Quote(s.GetDigest()))
	case s.Size <= 0:
		return invalid("give the length of the tar archive", "the size %d is not positive", s.Size)
	case s.Size > MaxArchiveBytes:
		return invalid("upload at most "+FormatSize(MaxSourceBytes)+" of files",
			"an archive of %d bytes is over the limit", s.Size)
	}
	return nil
}

// source accepts an empty source, which stands for a folder that the client has yet to read. No server has such an
// upload.
func (v *validator) source(s *Spec) {
	switch {
	case s.Source == nil:
	case s.Image.GetName() != "":
		v.refuse("source", "keep one of them", "an app runs from a source or from an image, not both")
	case s.Dir != "":
		v.refuse("source", "keep source to upload a folder, or dir to use one that is on the cells",
			"an app has a source or a dir, not both")
	case s.Source.Digest != "" || s.Source.Size != 0:
		v.add("source", ValidateSource(s.Source))
	}
}
