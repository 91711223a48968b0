package testserver

import (
	"encoding/binary"
	"hash/crc32"
)

// AWSFrame returns a frame of AWS's event stream, with pairs of header names and values.
func AWSFrame(payload string, headers ...string) string {
	head := []byte("\x04flag\x00\x01n\x04\x00\x00\x00\x07") // of other types, to be skipped
	for i := 0; i < len(headers); i += 2 {
		head = append(append(append(head, byte(len(headers[i]))), headers[i]...), 7)
		head = append(binary.BigEndian.AppendUint16(head, uint16(len(headers[i+1]))), headers[i+1]...)
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(16+len(head)+len(payload)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(head)))
	frame = binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
	frame = append(append(frame, head...), payload...)
	return string(binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame)))
}
