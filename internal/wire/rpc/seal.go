package rpc

import "github.com/synservice/synservice/internal/wire/payload"

// SealKey is a party's query for a sealing key.
const SealKey Query[payload.SealKeyRequest, payload.SealKey] = "seal-key"
