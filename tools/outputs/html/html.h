// The report as a web page, and the frame of any page.
#pragma once

#include "page.h"
#include "report_page.h"
