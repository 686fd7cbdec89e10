#pragma once

#include "ferrule/ferrule.h"
#include "ferrule/model.h"

struct ferrule_load_options : ferrule::LoadOptions {};
