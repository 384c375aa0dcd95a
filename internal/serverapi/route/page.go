package route

// Signers says who signed the cached archives of a version. Only the server's page reads it.
const Signers = API + "/v1/signers"
