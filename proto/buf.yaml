version: v2
lint:
  use:
    - STANDARD
  except:
    # Methods return the Fit resource itself, as AIP-131 and AIP-133 ask.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
