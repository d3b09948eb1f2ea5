"""Songs, their segments and listening surveys."""
