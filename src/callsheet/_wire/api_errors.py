"""How the API refuses a request."""

from typing import NamedTuple

from callsheet._json import JsonObject


class ApiError(NamedTuple):
    message: str
    param: str | None = "input"
    code: str | None = None
    status: int = 400
    quoted: bool = True
    """Whether the API has been seen to use these words. Reports quote only those."""

    def body(self) -> JsonObject:
        error = {"message": self.message, "type": "invalid_request_error", "param": self.param, "code": self.code}
        return {"error": error}


def unknown_parameter(path: str, hint: str = "") -> ApiError:
    return ApiError(f"Unknown parameter: '{path}'.{hint}", path, "unknown_parameter")


def missing_parameter(path: str, *, quoted: bool = True) -> ApiError:
    return ApiError(f"Missing required parameter: '{path}'.", path, "missing_required_parameter", quoted=quoted)


def previous_response_not_found(response_id: str | None, *, quoted: bool = True) -> ApiError:
    message = f"Previous response with id '{response_id}' not found."
    return ApiError(message, "previous_response_id", "previous_response_not_found", quoted=quoted)


def too_long(path: str, limit: int, length: int, *, quoted: bool = True) -> ApiError:
    message = (
        f"Invalid '{path}': string too long. Expected a string with maximum length {limit}, "
        f"but got a string with length {length} instead."
    )
    return ApiError(message, path, "string_above_max_length", quoted=quoted)


def bad_name(path: str, *, quoted: bool = True) -> ApiError:
    expected = "Expected a string that matches the pattern '^[a-zA-Z0-9_-]+$'."
    return ApiError(
        f"Invalid '{path}': string does not match pattern. {expected}", path, "invalid_value", quoted=quoted
    )


def invalid_schema(tool: str, path: str, reason: str, *, quoted: bool = True) -> ApiError:
    message = f"Invalid schema for function '{tool}': {reason}"
    return ApiError(message, f"{path}.parameters", "invalid_function_parameters", quoted=quoted)


def invalid_text_format(name: str, path: str, reason: str, *, quoted: bool = True) -> ApiError:
    message = f"Invalid schema for response_format '{name}': {reason}"
    return ApiError(message, f"{path}.schema", "invalid_json_schema", quoted=quoted)
