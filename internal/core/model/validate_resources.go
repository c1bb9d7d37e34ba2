package model

// resources checks what a spec reserves and is limited to.
func (v *validator) resources(s *Spec) {
	v.size("memory", s.Memory, 0)
	v.size("memory_limit", s.MemoryLimit, MinMemoryLimit)
	if s.MemoryLimit >= MinMemoryLimit && s.MemoryLimit < s.Memory {
		v.refuse("memory_limit", "raise it, or lower memory", "%s is less than memory, %s",
			FormatSize(s.MemoryLimit), FormatSize(s.Memory))
	}
}

// size accepts zero, which stands for a field that is left out.
func (v *validator) size(path FieldPath, bytes, least int64) {
	if bytes != 0 && (bytes < least || bytes > MaxMemory) {
		v.refuse(path, "use from "+FormatSize(least)+" to "+FormatSize(MaxMemory),
			"%s is out of range", FormatSize(bytes))
	}
}
